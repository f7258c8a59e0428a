"""Runs Transform's checks of the label and the inputs ahead of a run, on a sample of the rows."""

import numpy as np

from ..records.features import Feature
from ..records.rows import Rows, Slots
from .fitting.analysis import text_counts
from .fitting.labels import check_classes
from .fitting.task_choice import Task, choose_task
from .fitting.text_checks import check_text_input, check_text_label


def sampled_task(label: Feature, sample: Rows, slots: Slots) -> Task:
    """The task that a run chooses if none is stated. Raises the `DataError` with which a run refuses the label."""
    if label.type == "text":
        cells = text_counts(sample, slots, label.name).as_dict()
        check_text_label(label.name, cells, None)
        check_classes(label.name, cells, None)
        return "classification"
    numbers = sample.numbers(slots, label.name)
    values, row_counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    return choose_task(label, dict(zip(values.tolist(), row_counts.tolist(), strict=True)), sample, slots)


def check_sampled_input(feature: Feature, sample: Rows, slots: Slots) -> None:
    """Raises the `DataError` with which a run refuses an input of text that holds numbers or dates."""
    if feature.type == "text" and feature.is_scalar:
        check_text_input(feature.name, text_counts(sample, slots, feature.name).as_dict())
