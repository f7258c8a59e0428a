"""The commands that look back at runs: `runs`, `show`, `lineage`, `diff`, `reproduce`, `gc` and `report`."""

import dataclasses
from enum import Enum
from typing import Annotated

import typer

from .command import Json, Overrides, Root, RunId, StoreConfig, Verbose, command, of_the_store, store_of


class Drawing(str, Enum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


def runs(
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Only the runs of this name.")] = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=1, help="Only this many, the newest.")] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Lists the runs, with their status and main metric."""
    with command(as_json) as screen:
        from .history import runs_lines
        from .runs import summaries

        store = store_of(root, config, overrides)
        found = [run for run in summaries(store) if name in (None, run.name)][-(last or 0) :]
        screen.result({"root": store.root, "runs": list(map(vars, found))}, runs_lines(found, store.root, name))


def show(
    run: RunId, config: StoreConfig = None, overrides: Overrides = None, root: Root = None, as_json: Json = False
) -> None:
    """Shows a run's config, steps, rows, metrics and paths, and why each step ran."""
    with command(as_json) as screen:
        from .history import show_lines
        from .runs import find_run

        found = find_run(run, store_of(root, config, overrides))
        screen.result(dataclasses.asdict(found), [] if as_json else show_lines(found))


def lineage(
    target: Annotated[
        str, typer.Argument(metavar="RUN|PATH", help="A run, a weights.csv, a model, or data.", show_default=False)
    ],
    drawing: Annotated[Drawing, typer.Option("--format", help="How to draw it.")] = Drawing.tree,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Traces weights or a model back to the data's bytes, or data forward to its models."""
    with command(as_json) as screen:
        from .drawing import DRAWINGS
        from .lineage import trace

        found = trace(target, store_of(root, config, overrides))
        screen.result(vars(found), DRAWINGS[drawing.value](found))


def diff(
    first: RunId,
    second: RunId,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Compares two runs: data, schema, config, code, versions, metrics and weights."""
    with command(as_json) as screen:
        from .comparison import compare, comparison_lines
        from .runs import find_run

        store = store_of(root, config, overrides)
        found = compare(find_run(first, store), find_run(second, store))
        screen.result(found, comparison_lines(found))


def reproduce(
    run: RunId,
    data: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the same bytes lie now: a file, folder or glob.")
    ] = None,
    from_records: Annotated[
        bool, typer.Option("--from-records", help="Starts from the run's stored TFRecords, and not from the data.")
    ] = False,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Runs a run again from its record alone, and compares the results bit for bit."""
    with command(as_json) as screen:
        from .reproduction import reproduce_run, reproduction_lines

        store = store_of(root, config, of_the_store(overrides))
        own = [one for one in overrides or () if not one.startswith("metadata")]
        found = reproduce_run(run, store, data, from_records, own, verbose)
        screen.result(found, reproduction_lines(found))
    if not found["identical"]:
        raise typer.Exit(3)


def gc(
    keep: Annotated[
        int | None, typer.Option(min=0, metavar="COUNT", help="Keeps this many runs of each name. Default: 10.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Frees only runs older than this, such as 12h, 30d or 8w.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Frees only runs of this name.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Says what would be freed, and frees nothing.")] = False,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Frees the artifacts of old runs. Their records, and pushed models, stay."""
    with command(as_json) as screen:
        from .freeing import free_runs, freeing_lines

        found = free_runs(store_of(root, config, overrides), keep, older_than, name, dry_run)
        screen.result(found, freeing_lines(found))


def report(
    run: RunId,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="The page to write. Default: in the run's folder."),
    ] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Writes a run as one HTML file, which works offline."""
    with command(as_json) as screen:
        from .report import write_report
        from .runs import find_run

        found = find_run(run, store_of(root, config, overrides))
        path = write_report(found, output)
        screen.result({"run_id": found.run_id, "path": path}, [f"Wrote the page of run {found.run_id} to {path}"])


COMMANDS = (runs, show, lineage, diff, reproduce, gc, report)
