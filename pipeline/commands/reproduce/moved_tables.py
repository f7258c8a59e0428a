"""Finds what a run's query read, wherever it lies now, and makes a config read exactly that."""

import contextlib
import os

from ....components.formats.examples import InputFile
from ....components.storage import files
from ....components.system.errors import GateError, RowmillError
from ....components.tables.arrow.partitions import partition_of
from ....components.tables.sources import find_files
from ....components.tables.sql.options import QueryOptions
from ...config.checking import check_config
from ...config.dotted_keys import Settings, with_values
from ...store.record import Run
from ...store.root import Store
from .moved_data import find_sources


def reading_query(
    document: Settings, run: Run, store: Store, data: str | None, scratch: str
) -> tuple[Settings, list[InputFile]]:
    """The config, and the run's `inputs` with the paths at which they are now. `data` is a further place to look."""
    options = check_config(document).data
    if options.database:
        return _reading_result(document, options, run, data, scratch), run.inputs
    sources, tables = find_sources(run, store, data), dict(options.tables)
    for number, (name, path) in enumerate(tables.items()):
        pairs = [
            (old["path"], new["path"]) for old, new in zip(run.inputs, sources, strict=True) if old["table"] == name
        ]
        if pairs and path == run.config["data"]["tables"].get(name):  # Otherwise --set asks for another table.
            tables[name] = _place(path, pairs, os.path.join(scratch, "tables", str(number)))
    return with_values(document, {"data.tables": tables}), sources


def _place(path: str, pairs: list[tuple[str, str]], stage: str) -> str:
    """A path that stands for exactly one table's files. `pairs` has where each was, and where it is."""
    with contextlib.suppress(RowmillError):
        if [(file, file) for file in find_files(path)] == pairs:
            return path
    if pairs[0][0] == path and partition_of(path) == partition_of(pairs[0][1]):
        return pairs[0][1]
    if not all(files.is_local(new) for _, new in pairs):
        raise GateError(f"Files have been added to {path} or renamed. Give --from-records.")
    # Links under the names that the run saw bring back its order and its partitions.
    base = os.path.commonpath([os.path.dirname(old) for old, _ in pairs])
    while "=" in os.path.basename(base):
        base = os.path.dirname(base)
    for old, new in pairs:
        os.makedirs(os.path.dirname(link := os.path.join(stage, os.path.relpath(old, base))), exist_ok=True)
        os.symlink(new, link)
    return stage


def _reading_result(document: Settings, options: QueryOptions, run: Run, data: str | None, scratch: str) -> Settings:
    """The stored result takes the database's place. If `gc` has freed it, the database must give it again."""
    from ....components.tables.sql.database import fetch_result, result_name, result_read_options

    if options.query != run.config["data"]["query"]:
        return document
    digest, path = run.inputs[0]["sha256"], data or os.path.join(run.outputs["examples"]["uri"], result_name(options))
    if not (files.is_file(path) and files.sha256(path) == digest):
        if data:
            raise GateError(f"{data} is not the result that run {run.run_id} stored. Leave out --data.")
        lost = f"The query's result that run {run.run_id} stored was freed or changed"
        try:
            path, _ = fetch_result(options, scratch)
        except RowmillError as error:
            raise GateError(f"{lost}, and the database cannot give it again. {error}") from None
        if files.sha256(path) != digest:
            raise GateError(
                f"{lost}, and {options.database} now gives other rows. Name a copy with --set data.database=URL."
            )
    return with_values(document, {f"data.{key}": value for key, value in result_read_options(options, path).items()})
