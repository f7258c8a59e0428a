"""Rough estimates of each step's time and disk space."""

from ...config.steps import STEPS
from .sample_run import SampleRun

# Costs on two cores, fitted to the runs in docs/performance.md.
START_SECONDS = 5.0  # Of the process.
_STEP_SECONDS = 0.3
_RECORD_BYTE_SECONDS = 3.5e-9  # Of ExampleGen.
_TRANSFORM_SECONDS = 1.0
_COLUMN_SECONDS = 0.001  # Of Transform.
_VALUE_SECONDS = {"number": 3e-8, "text": 1.2e-7}  # Of Transform, for each cell.
_SCORING_FACTOR = 3  # A held-out row costs the Evaluator this many times what it costs Transform.
_MODEL_BYTES = 1_000_000  # Besides the weights, in each step that stores a model.
_WEIGHT_BYTES = {"Trainer": 35, "WeightsExporter": 80, "Pusher": 115}  # For each weight, in all the step's copies.

# Of training.
_TRAINER_SECONDS = 7.0  # Tracing, inspecting and exporting the model.
_BATCH_SECONDS = 1.0e-3
_WEIGHT_SECONDS = 1.3e-10  # For each weight that a row passes through.
_INPUT_SECONDS = 1.2e-8  # For each value of a row that enters a member's first layer.
_TREE_SECONDS = 0.004
_TREE_CELL_SECONDS = 2e-9  # For each row, column and output of a tree.
_MAX_TREE_CELLS = 8_000_000  # A tree sees a sample of a larger table.


def step_seconds(step: str, sample: SampleRun, new_share: float, trials: int) -> float | None:
    """Roughly how long the step takes, or None if nothing shows that."""
    features = sample.table.features
    rows = sum(sample.rows.values())
    row_seconds = 0.0
    for feature in features:
        row_seconds += feature.size * _VALUE_SECONDS["text" if feature.type == "text" else "number"]
    training_seconds = _training_seconds(sample)
    if step not in STEPS or (step in ("Tuner", "Trainer") and training_seconds is None):
        return None
    seconds = {
        "ExampleGen": sample.record_bytes * new_share * _RECORD_BYTE_SECONDS,
        "Transform": _TRANSFORM_SECONDS + len(features) * _COLUMN_SECONDS + rows * row_seconds,
        "Tuner": trials * (training_seconds or 0),
        "Trainer": training_seconds or 0,
        "Evaluator": (rows - sample.rows["train"]) * row_seconds * _SCORING_FACTOR,
    }
    return round(_STEP_SECONDS + seconds.get(step, 0), 1)


def step_bytes(step: str, sample: SampleRun, new_share: float) -> int:
    """Roughly what the step adds to the root."""
    if step == "ExampleGen":
        return round(sample.record_bytes * new_share)
    if step == "Transform":
        return sample.block_bytes
    if step in _WEIGHT_BYTES and sample.training:
        return _MODEL_BYTES + _WEIGHT_BYTES[step] * (sample.training.weights or 0)
    return 0


def _training_seconds(sample: SampleRun) -> float | None:
    """None for the user's own loop, for endless training, and on a GPU, for which there are no measurements."""
    if not (sample.training and sample.training.cpu_work):
        return None
    work = sample.training.cpu_work
    network_seconds = work.steps * _BATCH_SECONDS
    network_seconds += work.weight_uses * _WEIGHT_SECONDS + work.input_values * _INPUT_SECONDS
    tree_seconds = work.trees * (_TREE_SECONDS + min(work.tree_cells, _MAX_TREE_CELLS) * _TREE_CELL_SECONDS)
    return _TRAINER_SECONDS + network_seconds + tree_seconds
