"""`rowmill reproduce`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..display.text import aligned, pairs_lines
from .diff import weights_lines
from .flags import Flags, Result, RunId, command, flag

if TYPE_CHECKING:
    from ..commands.reproduce.command import Reproduced

Moved = Annotated[str | None, flag("--data", "PATH", "Where the same bytes lie now: a file, folder or glob.")]
FromRecords = Annotated[
    bool, Option("--from-records", help="Starts from the run's stored TFRecords, and not from the data.")
]
_NAMES = {"transform": "transform's constants", "blocks": "transformed rows", "weights": "weights.csv"}


@command("config", "overrides", "root", "verbose")
def reproduce(flags: Flags, run: RunId, data: Moved = None, from_records: FromRecords = False) -> Result:
    """Runs a run again from its record alone, and compares the results bit for bit."""
    from ..commands.reproduce.command import reproduce_run

    own = [one for one in flags.overrides or () if not one.startswith("metadata")]
    found = reproduce_run(run, flags.store(sets_more=True), data, from_records, own, flags.verbose)
    return Result(found, reproduction_lines(found), 0 if found["identical"] else 3)


def reproduction_lines(found: "Reproduced") -> list[str]:
    verdict = "reproduces" if found["identical"] else "does not reproduce"
    rows = [("examples", "taken from the original")] if found["from_records"] else []
    for key, (old, new) in (found["hashes"] | found["added_hashes"]).items():
        outcome = f"identical  {old[:12]}" if old == new else f"different  {old[:12]} → {(new or 'none')[:12]}"
        rows.append((_NAMES.get(key, key), outcome))
    lines = ["", f"Run {found['run_id']} {verdict} {found['original_run_id']}"]
    lines += aligned([*rows, *((key, found["paths"][key]) for key in ("report", "weights") if key in found["paths"])])
    if found["differences"]:
        lines += ["What is not as it was", *pairs_lines(found["differences"])]
    if found["weights"] and not found["weights"]["identical"]:
        lines += ["Distance between the weights", *weights_lines(found["weights"])]
    return lines + ([found["advice"]] if found["advice"] else [])
