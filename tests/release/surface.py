"""Lists the names that users' programs and stores rely on, one to a line. `make surface` updates surface.txt.

A name is promised once the manual shows it. Add by hand any that the search of the manual misses. It may leave the list
only if CHANGELOG.md has it under "Removed", with the upgrade step. A name that stores hold never leaves.
"""

import contextlib
import importlib.metadata
import importlib.util
import inspect
import json
import re
import shutil
import sqlite3
import tempfile
import typing
from pathlib import Path

import typer.main

from rowmill import components, pipeline
from rowmill.pipeline.cli import app
from support import PENGUINS, REPOSITORY, rowmill_here

LIST = Path(__file__).with_name("surface.txt")
CHANGELOG = REPOSITORY / "CHANGELOG.md"
# The kinds of name that stores and compiled pipelines hold.
STORED = ("class", "output", "entry", "context", "file")
# The kinds of name that only a run shows.
FROM_A_RUN = ("json", "signature", "context", "file")
# Between them, they print every JSON field that the manual shows.
COMMAND_LINES = [
    "run penguins.csv --label=species --set=train.epochs=2 --set=train.tuner.trials=1 --set=model.hidden=[4] "
    "--set=evaluate.gates=warn",
    "run days --label=species --set=name=daily --set=data.window=all --until=ExampleGen",
    "run query.yaml --set=name=query --until=ExampleGen",
    "show daily:latest",
    "show query:latest",
    "show penguins-species:latest",
    "predict serving penguins.csv -o out.csv",
    "evaluate serving serving penguins.csv",
    "convert penguins.csv records",
    "inspect records",
    "reproduce serving",
    "promote serving",
    "runs",
    "diff serving serving",
    "doctor",
]
QUERY = "data: {tables: {penguins: penguins.csv}, query: SELECT * FROM penguins, label: species}"


# The names that exist


def commands(command, path="rowmill"):
    yield f"command {path}"
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for position in range(1, len(arguments) + 1):
        yield f"argument {path} {position}"
    for parameter in command.params:
        yield from (f"flag {path} {flag}" for flag in parameter.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def config_keys(annotation, path=""):
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"choice {path} {value}" for value in typing.get_args(annotation))
    for name, field in getattr(annotation, "model_fields", {}).items():
        key = f"{path}.{name}".lstrip(".")
        yield f"key {key}"
        yield from config_keys(field.annotation, key)
    for member in typing.get_args(annotation):
        yield from config_keys(member, path)


def python_names():
    for package in (pipeline, components):
        for name in package.__all__:
            yield f"name {package.__name__}.{name}"
            member = getattr(package, name)
            if inspect.isfunction(member) or hasattr(member, "SPEC_CLASS"):
                for position, parameter in enumerate(inspect.signature(member).parameters, 1):
                    yield f"parameter {package.__name__}.{name} {position} {parameter}"


def component_names():
    """The class paths and artifact types that ML Metadata and TFX's compiled pipelines hold."""
    members = [getattr(components, name) for name in components.__all__]
    for component in (member for member in members if hasattr(member, "SPEC_CLASS")):
        yield f"class {component.__module__}.{component.__name__}"
        yield f"class {component.EXECUTOR_SPEC.class_path}"
        for key, output in component.SPEC_CLASS.OUTPUTS.items():
            yield f"output {component.__name__} {key} {output.type.TYPE_NAME}"
    with_window = components.ExampleGen({"path": "days", "window": 1})
    yield f"class {with_window.executor_spec.class_path}"


def entry_points():
    """What compiled pipelines, installed commands and images call."""
    from rowmill.pipeline.kubeflow import task

    for function in (task.run_task, task.summarize):
        yield f"entry {task.__name__}.{function.__name__} {' '.join(inspect.signature(function).parameters)}"
    (script,) = importlib.metadata.distribution("rowmill").entry_points
    yield f"entry {script.load().__module__}:{script.attr}"
    yield f"entry {importlib.util.find_spec('rowmill.pipeline.warm_up').name}"


def declared():
    """Every name that can be listed without a run."""
    return {
        *commands(typer.main.get_command(app)),
        *config_keys(type(pipeline.load_config({}))),
        *python_names(),
        *component_names(),
        *entry_points(),
    }


def json_fields(document, path):
    if isinstance(document, dict):
        for key, value in document.items():
            yield f"{path}.{key}"
            yield from json_fields(value, f"{path}.{key}")
    elif isinstance(document, list):
        for value in document:
            yield from json_fields(value, f"{path}[]")


def signatures(model):
    import tensorflow as tf

    for name, signature in tf.saved_model.load(str(model)).signatures.items():
        for side, specs in (("in", signature.structured_input_signature[1]), ("out", signature.structured_outputs)):
            yield from (f"signature {name} {side} {key} {spec.dtype.name}" for key, spec in specs.items())


def root_names(root):
    """The context types in a root's store, and the documents in its artifacts."""
    with contextlib.closing(sqlite3.connect(root / "metadata.sqlite")) as store:
        types = store.execute("SELECT DISTINCT Type.name FROM Type JOIN Context ON Context.type_id = Type.id")
        yield from (f"context {name}" for (name,) in types)
    yield from (f"file {path.name}" for path in root.glob("*/[A-Z]*/*/*/*.json"))


def from_a_run(folder):
    """The fields of the commands' JSON, the pushed model's signatures, and the names in the root."""
    (folder / "days").mkdir()
    shutil.copy(PENGUINS, folder / "days" / "2026-03-01.csv")
    shutil.copy(PENGUINS, folder)
    (folder / "query.yaml").write_text(QUERY)
    names = set()
    for line in COMMAND_LINES:
        arguments = line.split()
        printed = rowmill_here(*arguments, "--json", cwd=folder).stdout
        names.update(json_fields(json.loads(printed), f"json {arguments[0]} "))
    printed = rowmill_here("show", "nothing", "--json", cwd=folder, status=2).stdout
    names.update(json_fields(json.loads(printed), "json failure "))
    root = folder / "rowmill-runs"
    return {*names, *signatures(root / "penguins-species" / "serving" / "1"), *root_names(root)}


# The names that are promised


def kind_of(name):
    return name.split()[0]


def words_of(name):
    """What a text must say to speak of this name: `flag rowmill gc --keep` gives `gc` and `--keep`."""
    kind, *words = name.split()
    if kind == "json":
        return re.findall(r"[^.\[\]]+", " ".join(words[1:]))
    if kind in ("name", "parameter"):
        words[0] = words[0].rpartition(".")[2]
    if kind == "signature":
        return [words[0], words[2]]
    return [word for word in words if word != "rowmill" and not word.isdigit()]


def says(text, words):
    return all(re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) for word in words)


def read_manual(repository):
    pages = [repository / "README.md", *sorted((repository / "docs").glob("*.md"))]
    return "\n".join(page.read_text() for page in pages)


def documented_fields(command, manual):
    """The names in the command's row of the table of JSON fields, and for a run in the table of its record."""
    row = "Any that fails" if command == "failure" else f"`{command}`"
    table = manual.partition("\n## JSON\n")[2].partition("\n## ")[0]
    cells = [line.split("|") for line in table.splitlines() if line.startswith("|")]
    text = "".join(line[2] for line in cells if row in line[1])
    if command in ("run", "show"):
        record = manual.partition("\n## What a run records\n")[2].partition("\n## ")[0]
        text += "".join(line for line in record.splitlines() if line.startswith("|"))
    return set(re.findall(r"`(\w+)`", text))


def is_shown(name, manual):
    """Whether the manual shows the name. It lists every command and config key, so those need no search."""
    kind, words = kind_of(name), words_of(name)
    if kind == "json":
        command = name.split()[1]
        if command in ("run", "show") and f"`{'.'.join(words)}`" in manual and len(words) > 1:
            return True
        is_a_setting = words[0].endswith("config") and len(words) > 1  # Those are listed as keys.
        return len(words) <= 2 and not is_a_setting and set(words) <= documented_fields(command, manual)
    if kind == "parameter":
        calls = re.findall(rf"^.*[`.]{words[0]}[`(].*$", manual, re.MULTILINE)
        is_first = name.split()[2] == "1"
        return any(is_first or says(call, words) for call in calls)
    if kind in ("flag", "name"):
        return says(manual, words[-1:])
    if kind == "signature":
        return says(manual, words[:1])
    return True


def promised(names, repository=REPOSITORY):
    manual = read_manual(repository)
    return {name for name in names if is_shown(name, manual)}


def without_upgrade_step(gone, changelog):
    """Those of the names that are gone which no entry under "Removed" in the changelog's text has in backticks."""
    sections = re.findall(r"^### Removed\n(.*?)(?=^#|\Z)", changelog, re.DOTALL | re.MULTILINE)
    entries = [entry for section in sections for entry in section.split("\n- ")[1:]]
    quoted = [" ".join(re.findall(r"`([^`]+)`", entry)) for entry in entries]

    def has_step(name):
        words = words_of(name)
        if kind_of(name) == "choice" and f"key {words[0]}" in gone:
            words = words[:1]  # A key's choices go with it.
        return kind_of(name) not in STORED and any(says(entry, words) for entry in quoted)

    return {name for name in gone if not has_step(name)}


def listed():
    return set(LIST.read_text().splitlines())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        today = declared() | from_a_run(Path(scratch))
    still_owed = without_upgrade_step(listed() - today, CHANGELOG.read_text())
    LIST.write_text("".join(f"{name}\n" for name in sorted((listed() & today) | still_owed | promised(today))))
