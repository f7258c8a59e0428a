"""`rowmill reproduce`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from ..display.text import aligned, change_lines
from .flags import Flags, Result, RunId, command, flag

if TYPE_CHECKING:
    from ..commands.reproduce.command import ReproductionResult

Moved = Annotated[str | None, flag("--data", "PATH", "Where the same bytes lie now: a file, folder or glob.")]
FromRecords = Annotated[
    bool, Option("--from-records", help="Starts from the run's stored TFRecords, and not from the data.")
]
_HASH_NAMES = {"transform": "transform's constants", "blocks": "transformed rows", "weights": "weights.csv"}


@command("config", "overrides", "root", "verbose")
def reproduce(flags: Flags, run: RunId, data: Moved = None, from_records: FromRecords = False) -> Result:
    """Runs a run again from its record alone, and compares the results bit for bit."""
    from ..commands.reproduce.command import reproduce_run

    overrides = [override for override in flags.overrides or () if not override.startswith("metadata")]
    reproduction = reproduce_run(run, flags.store(only_location=True), data, from_records, overrides, flags.verbose)
    lines = reproduction_lines(reproduction)
    if reproduction["identical"]:
        return Result(reproduction, lines)
    return Result(reproduction, lines, exit_code=3)


def reproduction_lines(reproduction: "ReproductionResult") -> list[str]:
    """The verdict, each output's hash beside the original's, and what may explain a difference."""
    from .diff_lines import weights_lines

    rows = []
    if reproduction["from_records"]:
        rows.append(("examples", "taken from the original"))
    for key, (old, new) in (reproduction["hashes"] | reproduction["added_hashes"]).items():
        outcome = f"identical  {old[:12]}"
        if old != new:
            outcome = f"different  {old[:12]} → {(new or 'none')[:12]}"
        rows.append((_HASH_NAMES.get(key, key), outcome))
    paths = reproduction["paths"]
    rows += [(key, paths[key]) for key in ("report", "weights") if key in paths]

    verdict = "reproduces" if reproduction["identical"] else "does not reproduce"
    lines = ["", f"Run {reproduction['run_id']} {verdict} {reproduction['original_run_id']}", *aligned(rows)]
    if reproduction["differences"]:
        lines += ["What is not as it was", *change_lines(reproduction["differences"])]
    distances = weights_lines(reproduction["weights"])
    if distances:
        lines += ["Distance between the weights", *distances]
    if reproduction["advice"]:
        lines.append(reproduction["advice"])
    return lines
