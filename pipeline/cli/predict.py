"""`rowmill predict`."""

from typing import Annotated

from ...components.system import files
from .flags import Flags, Result, RunId, argument, command, flag

Keep = Annotated[list[str] | None, flag("--keep", "COLUMN", "Copies this column to the output. May be repeated.")]


@command("config", "overrides", "root", "verbose", logs=True)
def predict(
    flags: Flags,
    run: RunId,
    data: Annotated[str, argument("DATA", "A file, folder or glob of CSV or TFRecords.")],
    output: Annotated[str, flag("--output -o", "FILE", "The CSV to write.")],
    keep: Keep = None,
) -> Result:
    """Writes a prediction for each row of the data, in order."""
    from ..commands.predict import predict_file
    from ..store.runs import find_model_run

    store = flags.store(sets_more=True)
    found = find_model_run(run, store.root, store.metadata)
    rows = predict_file(found, data, output, flags.overrides or (), keep or ())
    document = {"run_id": found.run_id, "rows": rows, "path": files.absolute(output)}
    return Result(document, [f"Wrote {rows:,} predictions of run {found.run_id} to {output}"])
