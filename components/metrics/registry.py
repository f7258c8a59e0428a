"""Which way each metric is better. Nothing is read from the letters of a name, which the user may choose freely."""

from typing import Literal

Direction = Literal["higher", "lower"]

BUILT_IN_METRICS: dict[str, Direction] = {
    "loss": "lower",
    "rmse": "lower",
    "mae": "lower",
    "r2": "higher",
    "accuracy": "higher",
    "auc": "higher",
    "pr_auc": "higher",
    "precision": "higher",
    "recall": "higher",
    "f1": "higher",
    "calibration_error": "lower",
}

# The classes of `keras.metrics`. `Mean`, `Sum` and the wrappers can measure anything, so they are in neither set.
_KERAS_HIGHER = {
    "AUC",
    "Accuracy",
    "BinaryAccuracy",
    "BinaryIoU",
    "CategoricalAccuracy",
    "ConcordanceCorrelation",
    "CosineSimilarity",
    "F1Score",
    "FBetaScore",
    "IoU",
    "MeanIoU",
    "OneHotIoU",
    "OneHotMeanIoU",
    "PearsonCorrelation",
    "Precision",
    "PrecisionAtRecall",
    "R2Score",
    "Recall",
    "RecallAtPrecision",
    "SensitivityAtSpecificity",
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "SpecificityAtSensitivity",
    "TopKCategoricalAccuracy",
    "TrueNegatives",
    "TruePositives",
}
_KERAS_LOWER = {
    "BinaryCrossentropy",
    "CategoricalCrossentropy",
    "CategoricalHinge",
    "FalseNegatives",
    "FalsePositives",
    "Hinge",
    "KLDivergence",
    "LogCoshError",
    "MeanAbsoluteError",
    "MeanAbsolutePercentageError",
    "MeanSquaredError",
    "MeanSquaredLogarithmicError",
    "Poisson",
    "RootMeanSquaredError",
    "SparseCategoricalCrossentropy",
    "SquaredHinge",
}


def built_in_direction(metric: str) -> Direction | None:
    """None unless the metric is built in. `rmse/price` has the direction of `rmse`."""
    return BUILT_IN_METRICS.get(metric.partition("/")[0])


def keras_direction(metric: object) -> Direction | None:
    """Goes by the class of a Keras metric. None if that does not say."""
    class_name = type(metric).__name__
    if class_name in _KERAS_HIGHER:
        return "higher"
    if class_name in _KERAS_LOWER:
        return "lower"
    return None


def is_lower_better(metric: str) -> bool:
    """Raises `KeyError` unless the metric is built in."""
    return BUILT_IN_METRICS[metric.partition("/")[0]] == "lower"


def improvement(metric: str, ours: float, theirs: float) -> float:
    """By how much `ours` is better in a built-in metric. It is negative if `ours` is worse."""
    if is_lower_better(metric):
        return theirs - ours
    return ours - theirs
