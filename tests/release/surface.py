"""Lists what programs may rely on, a line for each name. It uses nothing that a release may lack.

`make surface` adds today's names to surface.txt.
"""

import inspect
import json
import re
import shutil
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import typer.main

from rowmill import components, pipeline
from rowmill.pipeline.cli import app

CONFIGS = Path(__file__).parents[2] / "configs"


def commands(command, path="rowmill"):
    yield f"command {path}"
    arguments = (one for one in command.params if one.param_type_name == "argument")
    yield from (f"argument {path} {at}" for at, _ in enumerate(arguments, 1))
    yield from (f"flag {path} {flag}" for one in command.params for flag in one.opts if flag.startswith("-"))
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def config_keys(annotation, path=""):
    if typing.get_origin(annotation) is typing.Literal:
        yield from (f"choice {path} {value}" for value in typing.get_args(annotation))
    for name, field in getattr(annotation, "model_fields", {}).items():
        yield f"key {(key := f'{path}.{name}'.lstrip('.'))}"
        yield from config_keys(field.annotation, key)
    for member in typing.get_args(annotation):
        yield from config_keys(member, path)


def python_names():
    for package in (pipeline, components):
        for name in package.__all__:
            yield f"name {package.__name__}.{name}"
            found = getattr(package, name)
            if inspect.isfunction(found) or hasattr(found, "SPEC_CLASS"):
                for at, parameter in enumerate(inspect.signature(found).parameters, 1):
                    yield f"parameter {package.__name__}.{name} {at} {parameter}"
            if spec := getattr(found, "SPEC_CLASS", None):
                executor = found.EXECUTOR_SPEC.executor_class
                yield from (f"class {one.__module__}.{one.__name__}" for one in (found, executor))
                yield from (f"output {name} {key} {own.type.TYPE_NAME}" for key, own in spec.OUTPUTS.items())


def declared():
    """All that can be listed without running anything."""
    return {*commands(typer.main.get_command(app)), *config_keys(type(pipeline.load_config({}))), *python_names()}


def fields(document, path):
    """Numbers in keys are ids, which differ from store to store."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield (own := path + "." + re.sub(r"\d+$", "#", key))
            yield from fields(value, own)
    elif isinstance(document, list):
        yield from (field for value in document for field in fields(value, f"{path}[]"))


def printed(folder):
    """The fields of every command's JSON, and the pushed model's signatures."""
    import tensorflow as tf

    shutil.copy(CONFIGS / "data" / "penguins.csv", folder)
    settings = "--label=species --set=train.epochs=2 --set=train.tuner.trials=1 --set=model.hidden=[4]"
    found = set()
    for line in (
        *(f"run penguins.csv {settings}", "predict latest penguins.csv -o out.csv", "init penguins.csv --label=sex"),
        *("convert penguins.csv records", "inspect records", "runs", "show latest", "lineage latest", "report latest"),
        *("reproduce latest", "diff latest latest", "gc --keep=0 --dry-run", "doctor", "show nothing"),
        *([f"kubeflow compile {CONFIGS / 'kubeflow.yaml'}"] if sys.version_info >= (3, 11) else []),
    ):
        command = [Path(sys.executable).with_name("rowmill"), *line.split(), "--json"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == (2 if "nothing" in line else 0), done.stderr
        found.update(fields(json.loads(done.stdout), f"json {'failure' if done.returncode else line.split()[0]} "))
    (pushed,) = Path(folder).glob("rowmill-runs/*/serving/1")
    for name, signature in tf.saved_model.load(str(pushed)).signatures.items():
        for side, specs in (("in", signature.structured_input_signature[1]), ("out", signature.structured_outputs)):
            found.update(f"signature {name} {side} {key} {spec.dtype.name}" for key, spec in specs.items())
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        names = declared() | printed(scratch)
    listed = Path(sys.argv[1])
    earlier = listed.read_text().splitlines() if listed.exists() else []
    listed.write_text("".join(f"{name}\n" for name in sorted({*earlier, *names})))
