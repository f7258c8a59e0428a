"""`rowmill reproduce`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ..display.failures import on_screen
from ..display.text import aligned, pairs_lines
from .diff import weights_lines
from .flags import Json, Overrides, Root, RunId, StoreConfig, Verbose, of_the_store, store_of

if TYPE_CHECKING:
    from ..commands.reproduce import Reproduced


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
    with on_screen(as_json) as screen:
        from ..commands.reproduce import reproduce_run

        store = store_of(root, config, of_the_store(overrides))
        own = [one for one in overrides or () if not one.startswith("metadata")]
        found = reproduce_run(run, store, data, from_records, own, verbose)
        screen.result(found, reproduction_lines(found))
    if not found["identical"]:
        raise typer.Exit(3)


_NAMES = {"transform": "transform's constants", "blocks": "transformed rows", "weights": "weights.csv"}


def reproduction_lines(found: "Reproduced") -> list[str]:
    verdict = "reproduces" if found["identical"] else "does not reproduce"
    rows = [
        (
            _NAMES.get(key, key),
            f"identical  {old[:12]}" if old == new else f"different  {old[:12]} → {(new or 'none')[:12]}",
        )
        for key, (old, new) in (found["hashes"] | found["added_hashes"]).items()
    ]
    if found["from_records"]:
        rows.insert(0, ("examples", "taken from the original"))
    lines = ["", f"Run {found['run_id']} {verdict} {found['original_run_id']}"]
    lines += aligned([*rows, *((key, found["paths"][key]) for key in ("report", "weights") if key in found["paths"])])
    if found["differences"]:
        lines += ["What is not as it was", *pairs_lines(found["differences"])]
    if found["weights"] and not found["weights"]["identical"]:
        lines += ["Distance between the weights", *weights_lines(found["weights"])]
    return lines + ([found["advice"]] if found["advice"] else [])
