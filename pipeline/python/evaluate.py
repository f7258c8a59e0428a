"""`pipeline.evaluate`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ...components.storage import files
from ...components.tables.frames import is_frame
from ..commands.evaluate import LabelledData, evaluate_runs, evaluation_fields, keep_evaluation
from ..store.model_runs import find_model_run
from ..store.record import Run
from ..store.root import Store
from .frame_files import frames_as_files
from .overrides import as_yaml, by_dotted_key

ModelReference = str | os.PathLike[str] | Run


def evaluate(
    run: ModelReference | Sequence[ModelReference],
    data: Any,
    root: str | os.PathLike[str] | None = None,
    *,
    overrides: Mapping[str, Any] | Sequence[str] | None = None,
    tables: Mapping[str, Any] | None = None,
    query: bool = True,
) -> dict[str, Any]:
    """Scores a model on labelled rows, and returns the JSON of `rowmill evaluate` as a dict. Raises `RowmillError`.

    run: A run or a pushed folder, or a list of them. Each later one is compared with the first.
    data: A pandas or Polars DataFrame, an Arrow table, or the path of a file, a folder or a glob.
    overrides: Settings such as `{"evaluate.slices": ["region"]}`.
    tables, query: As for `pipeline.predict`.
    """
    references = [run] if isinstance(run, str | os.PathLike | Run) else run
    if isinstance(overrides, Mapping):
        overrides = [f"{key}={as_yaml(key, value)}" for key, value in by_dotted_key(overrides).items()]
    with frames_as_files() as frames:
        runs = [find_model_run(reference, root) for reference in references]
        if is_frame(data):
            path = frames.write_rows(data, runs, query, with_labels=True)
        else:
            path = files.absolute(os.path.expanduser(data))
        table = LabelledData(path, overrides or (), frames.table_paths(tables or {}), query)
        evaluations = evaluate_runs(runs, table)
        for evaluation, scored_run in zip(evaluations, runs, strict=True):
            evaluation.data = frames.without_folder(evaluation.data)
            for file in evaluation.inputs:
                file["path"] = frames.without_folder(file["path"])
            if scored_run.root:
                keep_evaluation(evaluation, scored_run, Store(root or scored_run.root))
    return evaluation_fields(evaluations, frames.warnings)
