"""What a run would make of the labels and the inputs, as far as a sample of the rows shows."""

from typing import Any

import numpy as np
import pyarrow as pa

from ....components.example_gen.step import ConversionPlan
from ....components.records.rows import Rows, Slots, concatenate_rows
from ....components.system import events
from ....components.system.errors import DataError
from ....components.tables import names
from ....components.transform.checks import check_sampled_input, sampled_task
from ...config.sections import Config


def check_labels(plan: ConversionPlan, task: str | None) -> None:
    """Raises `DataError` for a label that no model could be trained on for this `task`."""
    slots = plan.packer.slots
    sample = _sample(plan)
    for name in plan.labels:
        label = slots.by_name[name]
        if label.is_list:
            raise DataError(
                f"The label {name!r} holds lists whose length varies, which no model predicts. Choose another."
            )
        is_text = label.type == "text"
        if is_text and task == "regression":
            raise DataError(f"The label {name!r} is read as text, so regression cannot predict it.")
        values = _distinct_values(sample, slots, name)
        if not values:
            raise DataError(f"The label {name!r} is blank in every sampled row. Check data.label.")
        if len(values) == 1 and (is_text or task == "classification"):
            raise DataError(f"The label {name!r} is {values[0]!r} in every sampled row. Check data.label.")


def guess_task(plan: ConversionPlan) -> str | None:
    """The task of all the labels. None if they differ in it, or if the data leaves it open, which gets a warning."""
    sample = _sample(plan)
    tasks = {_task_of(sample, plan.packer.slots, label) for label in plan.labels}
    if len(tasks) > 1:
        return None
    return tasks.pop()


def unread_inputs(plan: ConversionPlan, config: Config) -> list[str]:
    """Warns of the inputs that hold numbers or dates and are read as text, and returns them."""
    features = config.features
    if features.preprocessing_fn:
        return []
    slots = plan.packer.slots
    exempt = {names.find(name, slots.by_name) for name in (*plan.labels, *features.exclude, *features.columns)}
    sample = _sample(plan)
    unread = []
    for feature in slots.features:
        if feature.unused or feature.name in exempt:
            continue
        try:
            check_sampled_input(feature, sample, slots)
        except DataError as error:
            events.warn(f"`rowmill run` will refuse this. {error}")
            unread.append(feature.name)
    return unread


def _sample(plan: ConversionPlan) -> Rows:
    return concatenate_rows([plan.packer.pack(rows) for rows, _ in plan.table.sample()], plan.packer.slots)


def _distinct_values(rows: Rows, slots: Slots, label: str) -> list[Any]:
    """The values that a label has in the sample, without the missing ones."""
    if slots.by_name[label].type == "text":
        cells = rows.text(slots[label].start).filter(pa.array(rows.present(slots, label)[0]))
        return [cell.decode(errors="replace") for cell in cells.unique().to_pylist()]
    values = rows.numbers(slots, label)
    return np.unique(values[np.isfinite(values)]).tolist()


def _task_of(sample: Rows, slots: Slots, label: str) -> str | None:
    if slots.by_name[label].is_list:
        return None
    try:
        return sampled_task(slots.by_name[label], sample, slots)
    except DataError as error:
        events.warn(f"`rowmill run` will refuse this. {error}")
        return None
