"""`rowmill predict`."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ...components.inference.startup import import_bare_tensorflow
from ...components.storage import files
from ...components.system import events
from ...components.system.devices import hide_gpus
from ...components.system.errors import ConfigError, RowmillError
from ..display.library_logs import logged
from .flags import Flags, Result, RunId, argument, command, flag

if TYPE_CHECKING:
    from ..store.record import Run

Keep = Annotated[list[str] | None, flag("--keep", "COLUMN", "Copies this column to the output. May be repeated.")]
Tables = Annotated[list[str] | None, flag("--table", "NAME=PATH", "Replaces a table that the run's query joins.")]
NoQuery = Annotated[bool, Option("--no-query", help="DATA has the columns of the query's result already.")]
Force = Annotated[bool, Option("--force", help="Replaces FILE even if Rowmill cannot prove that it wrote it.")]
Explain = Annotated[
    int,
    Option("--explain", metavar="N", min=0, show_default=False, help="Adds the N columns that moved each one most."),
]


@command("config", "overrides", "root", "verbose")
def predict(
    flags: Flags,
    run: RunId,
    data: Annotated[str, argument("DATA", "A file, folder or glob. For a query, the new main table.")],
    output: Annotated[str, flag("--output -o", "FILE", "The CSV or .parquet file to write, or /dev/stdout.")],
    keep: Keep = None,
    table: Tables = None,
    no_query: NoQuery = False,
    explain: Explain = 0,
    force: Force = False,
) -> Result:
    """Writes a prediction for each row of the data, in order. RUN may be a pushed folder."""
    from ..commands.predict.output import PredictionsOutput

    hide_gpus()
    tables = table_paths(table or [])
    flags.given_config(only_location=True)  # Loading it sets up how buckets are reached.
    target = PredictionsOutput(output, force)
    if target.is_stdout and flags.as_json:
        raise ConfigError("--json and the predictions cannot both go to standard output. Give a file with -o.")
    with logged(flags.verbose), events.gathered_notes() as notes:
        record = flags.model_run(run)
        import_bare_tensorflow()

        from ..commands.predict.command import predict_file

        try:
            rows, rejected = predict_file(
                record, data, target, flags.overrides or (), keep or (), tables, not no_query, explain
            )
        except BrokenPipeError:
            if target.is_stdout:  # As with `| head`.
                raise SystemExit(0) from None
            raise RowmillError(f"The reader of {output} stopped early, so it lacks some predictions.") from None
    summary = f"Wrote {rows - rejected:,} predictions of {_model_text(record)} to {output}"
    if target.is_stdout:
        events.note(summary)
        raise SystemExit(0)  # Nothing may follow the CSV.
    document = {
        "run_id": record.run_id,
        "rows": rows,
        "rejected_rows": rejected,
        "path": files.absolute(output),
        "warnings": [note.text for note in notes if note.warning],
    }
    return Result(document, [summary])


def _model_text(run: "Run") -> str:
    """Names the run, or the folder of a version that does not say which run it came from."""
    if not run.run_id:
        return run.paths["model"]
    return f"run {run.run_id}"


def table_paths(values: list[str]) -> dict[str, str]:
    """The values of `--table`, as each table's path by its name."""
    paths = {}
    for value in values:
        name, _, path = value.partition("=")
        if not path:
            raise ConfigError("--table: write it as NAME=PATH, such as stores=new_stores.csv.")
        paths[name] = os.path.expanduser(path)
    return paths
