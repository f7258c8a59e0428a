"""`rowmill predict`."""

from typing import Annotated

import typer

from ...components.system import files
from ..display.failures import on_screen
from ..display.library_logs import logged
from .flags import Json, Overrides, Root, RunId, StoreConfig, Verbose, of_the_store, store_of


def predict(
    run: RunId,
    data: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, folder or glob of CSV or TFRecords.", show_default=False)
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The CSV to write.", show_default=False)
    ],
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copies this column to the output. May be repeated.")
    ] = None,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes a prediction for each row of the data, in order."""
    with on_screen(as_json) as screen, logged(verbose):
        from ..commands.predict import predict_file
        from ..store.runs import find_model_run

        store = store_of(root, config, of_the_store(overrides))
        found = find_model_run(run, store.root, store.metadata)
        rows = predict_file(found, data, output, overrides or (), keep or ())
        document = {"run_id": found.run_id, "rows": rows, "path": files.absolute(output)}
        screen.result(document, [f"Wrote {rows:,} predictions of run {found.run_id} to {output}"])
