"""Finds what a run's query read, wherever it lies now, and makes a config read exactly that."""

import contextlib
import os

from ....components.formats import upgrade
from ....components.formats.examples import InputFile
from ....components.storage import files
from ....components.system.errors import GateError, RowmillError
from ....components.tables.folders.partitions import partition_of
from ....components.tables.sources import find_files
from ....components.tables.sql.facts import RESULT_FILE
from ...config.checking import with_overrides
from ...config.sections import Config
from ...store.record import Run
from .moved_data import link


def config_for_tables(config: Config, run: Run, sources: list[InputFile], scratch: str) -> Config:
    """The config, with each of `data.tables` at a path that stands for exactly the run's files.

    `sources` are the run's `inputs` with the paths at which they are now.
    """
    tables = dict(config.data.tables)
    for number, (name, path) in enumerate(config.data.tables.items()):
        moves = []
        for recorded, source in zip(run.inputs, sources, strict=True):
            if recorded.get("table") == name:
                moves.append((recorded["path"], source["path"]))
        if moves and path == run.setting("data.tables").get(name):  # Otherwise --set asks for another table.
            tables[name] = _table_path(path, moves, os.path.join(scratch, "tables", str(number)))
    return with_overrides(config, {"data.tables": tables})


def config_for_database(config: Config, run: Run, data: str | None, scratch: str) -> Config:
    """The config, reading the query's result that the run stored, or its copy `data`, in place of the database.

    If `gc` has freed the result, the database must give the same rows again.
    """
    from ....components.tables.sql.database import fetch_result, result_read_options

    options = config.data
    if options.query != run.setting("data.query"):  # --set asks for another query.
        return config
    digest = run.inputs[0]["sha256"]
    path = data or upgrade.stored_result(os.path.join(run.outputs["examples"]["uri"], RESULT_FILE))
    is_intact = files.is_file(path) and files.sha256(path) == digest
    if data and not is_intact:
        raise GateError(f"{data} is not the result that run {run.run_id} stored. Leave out --data.")
    if not is_intact:
        problem = f"The query's result that run {run.run_id} stored was freed or changed"
        try:
            path, _ = fetch_result(options, scratch)
        except RowmillError as error:
            raise GateError(f"{problem}, and the database cannot give it again. {error}") from None
        if files.sha256(path) != digest:
            raise GateError(
                f"{problem}, and {options.database} now gives other rows. Name a copy with --set data.database=URL."
            )
    keys = result_read_options(path) | upgrade.result_layout(path)
    return with_overrides(config, {f"data.{key}": value for key, value in keys.items()})


def _table_path(path: str, moves: list[tuple[str, str]], stage: str) -> str:
    """A path that stands for exactly the files of the table that was at `path`.

    `moves` has where each file was and where it is. If need be, links are made in the folder `stage`.
    """
    with contextlib.suppress(RowmillError):
        if [(file, file) for file in find_files(path)] == moves:
            return path
    first_old, first_new = moves[0]
    if first_old == path and partition_of(path) == partition_of(first_new):  # The table is one file.
        return first_new
    # Links under the names that the run saw bring back its order and its partitions, which are `name=value` folders.
    base = os.path.commonpath([os.path.dirname(old) for old, _ in moves])
    while "=" in os.path.basename(base):
        base = os.path.dirname(base)
    for old, new in moves:
        link(new, os.path.join(stage, os.path.relpath(old, base)))
    return stage
