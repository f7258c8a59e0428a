"""What `rowmill evaluate` found, kept in ML Metadata: a context for each run and each table that it was scored on."""

from typing_extensions import TypedDict

from ...components.executors.manifests import fingerprint
from ...components.formats.document import Document
from ...components.formats.evaluation import Metrics, PairedDifference, SliceScores
from ...components.system.wording import counted, format_number
from .root import Store

_CONTEXT = "rowmill_evaluation"
_PROPERTY = "evaluation"


class ScoredFile(TypedDict):
    path: str
    bytes: int
    sha256: str


class RunEvaluation(Document):
    """The scores of one run's model on a labelled table."""

    run_id: str
    time: str
    data: str  # The path or the glob that was given, or `DataFrame`.
    inputs: list[ScoredFile]
    rows: int  # That were scored.
    unlabelled_rows: int
    rejected_rows: int
    unknown_class_rows: int  # Among the scored. They count as mistakes.
    trained_rows: int | None  # Among the scored, those that the model was trained on. None if that cannot be told.
    metric: str  # The name of the main one.
    metrics: Metrics
    intervals: dict[str, list[float]]  # Of 95%, by metric.
    weight: str  # The column that the metrics are weighted by, if any.
    baseline: Metrics
    baseline_name: str  # Empty for the constant baseline.
    beside_baseline: Metrics  # The model's metrics on the rows that have a baseline, if some have none.
    slices: dict[str, list[SliceScores]]  # By the column that they slice.
    compared_with: str = ""  # The first of the runs that were scored together, if this is another, on the same rows.
    difference: PairedDifference | None = None  # This run's metrics less that one's.

    @property
    def summary(self) -> str:
        """Such as `auc 0.9312 on 1,000 rows`."""
        return f"{self.metric} {format_number(self.metrics.get(self.metric))} on {counted(self.rows, 'row')}"


def save_evaluation(evaluation: RunEvaluation, store: Store) -> None:
    """Adds the evaluation, in place of any of the same run on the same bytes that was weighted and compared alike."""
    digests = [file["sha256"] for file in evaluation.inputs]
    identity = fingerprint([digests, evaluation.rows, evaluation.weight, evaluation.compared_with])
    store.save_text(_CONTEXT, f"{evaluation.run_id}/{identity}", _PROPERTY, evaluation.text())


def stored_evaluations(store: Store, run_id: str | None = None) -> list[RunEvaluation]:
    """Those of one run, or by default of all, the oldest first."""
    stored = store.texts(_CONTEXT, _PROPERTY)
    wanted = [text for name, text in stored.items() if run_id in (None, name.rpartition("/")[0])]
    return sorted(map(RunEvaluation.parse, wanted), key=lambda evaluation: evaluation.time)
