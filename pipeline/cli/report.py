"""`rowmill report`."""

from typing import Annotated

from .flags import Flags, Result, RunId, flag, on_store

Output = Annotated[str | None, flag("--output -o", "FILE", "The page to write. Default: in the run's folder.")]


@on_store
def report(flags: Flags, run: RunId, output: Output = None) -> Result:
    """Writes a run as one HTML file, which works offline."""
    from ..report.writing import write_page
    from ..store.lookup import find_run

    store = flags.store()
    record = find_run(run, store)
    path = write_page(record, output, store)
    return Result({"run_id": record.run_id, "path": path}, [f"Wrote the page of run {record.run_id} to {path}"])
