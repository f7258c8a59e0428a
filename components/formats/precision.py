"""Which of a model's inputs and labels a float32 cannot carry."""

from typing import Literal

from .document import Document


class Precision(Document):
    """It lies beside preprocessing.json, and only if it names any."""

    FILE = "precision.json"

    # What the exact signature takes or gives for them. A float64 holds integers up to 2^53, and text any.
    exact: dict[str, Literal["float64", "string"]] = {}
    needed: list[str] = []  # Those that a float32 would get wrong, so that the default signature has them so too.
