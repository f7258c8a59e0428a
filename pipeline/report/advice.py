"""What to do with the model of a refused run."""

import shlex

from ..store.record import Run
from ..store.root import resolve_root


def advice_for(run: Run) -> str:
    """One sentence, with commands that run as typed where the run was started. Empty unless a model was refused."""
    if run.status != "rejected" or "model" not in run.paths or run.reproduction:
        return ""
    root = ""
    if run.root != resolve_root():
        root = f" --root {shlex.quote(run.root)}"
    return (
        f"The model is kept: use it with `rowmill predict {run.run_id} DATA -o predictions.csv{root}`, "
        f"or serve it all the same with `rowmill promote {run.run_id}{root}`."
    )
