"""The names of the serving signatures and of their inputs and outputs."""

from collections.abc import Sequence
from keyword import iskeyword

from ..formats.preprocessing import FittedLabel

SAVED_MODEL_FOLDER = "Format-Serving"  # The SavedModel's folder in a Model artifact, as TFX names it.
RAW_SIGNATURE, EXAMPLES_SIGNATURE, LABELS_SIGNATURE = "serving_default", "serving_examples", "tfma_labels"
BULK_SIGNATURE = (
    "serving_bulk"  # As `serving_examples`, with each row's prediction as a list, which BulkInferrer needs.
)
EXAMPLE_SIGNATURES = (EXAMPLES_SIGNATURE, BULK_SIGNATURE, LABELS_SIGNATURE)  # They take `examples`.


def output_name(kind: str, label: FittedLabel, labels: Sequence[FittedLabel]) -> str:
    """`prediction`, or among several labels `prediction_price`."""
    return f"{kind}_{label.feature.name}" if len(labels) > 1 else kind


def signature_keywords(names: Sequence[str]) -> dict[str, str]:
    """For each feature, its keyword in a signature that `tf.saved_model.load` gives.

    TensorFlow rewrites any keyword in this way, so callers can pass the features' own names. Only where two names
    would then be the same does the later get a suffix, as does a word that Python reserves.
    """
    chosen: dict[str, str] = {}
    taken = {name for name in names if _rewritten(name) == name}
    for name in names:
        keyword = _rewritten(name)
        while keyword != name and keyword in taken:
            keyword += "_"
        taken.add(keyword)
        chosen[name] = keyword
    return chosen


def _rewritten(name: str) -> str:
    keyword = "".join(letter if letter.isalnum() and f"a{letter}".isidentifier() else "_" for letter in name)
    keyword = keyword if keyword[:1].isalpha() and keyword.isidentifier() else f"arg_{keyword}"
    return f"{keyword}_" if iskeyword(keyword) or keyword == "self" else keyword
