"""Turns rows back into Arrow, for a query or an output."""

import numpy as np
import pyarrow as pa

from ...records.features import Feature
from ...records.rows import Rows, Slots
from ...system.errors import DataError

_ARROW_TYPES = {
    "integer": pa.int64(),
    "float": pa.float64(),
    "boolean": pa.bool_(),
    "text": pa.string(),
    "date": pa.timestamp("s"),  # In UTC.
    "time": pa.time32("s"),
}


def arrow_schema(slots: Slots) -> pa.Schema:
    """A field for each feature, in order. Lists and vectors both become Arrow lists."""
    fields = []
    for feature in slots.features:
        arrow_type = _ARROW_TYPES[feature.type]
        if feature.is_list or feature.shape:
            arrow_type = pa.list_(arrow_type)
        fields.append((feature.name, arrow_type))
    return pa.schema(fields)


def to_arrow(rows: Rows, slots: Slots) -> pa.RecordBatch:
    """The rows with `arrow_schema`. A missing value is null. Raises `DataError` for text that is not UTF-8."""
    schema = arrow_schema(slots)
    arrays = []
    for feature, arrow_type in zip(slots.features, schema.types, strict=True):
        try:
            arrays.append(_feature_array(rows, slots, feature).cast(arrow_type))
        except pa.ArrowInvalid:
            raise DataError(f"Column {feature.name!r} holds bytes that are not text. Add it to data.drop.") from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _feature_array(rows: Rows, slots: Slots, feature: Feature) -> pa.Array:
    """One feature's values, in a type that can be cast to its field's."""
    if feature.is_list or feature.shape:
        return rows.lists(slots, feature.name)
    slot = slots[feature.name].start
    is_missing = ~rows.present(slots, feature.name)[0]
    if feature.kind == "bytes":
        return rows.text(slot).take(pa.array(np.arange(len(rows)), mask=is_missing))
    if feature.kind == "float":
        return pa.array(rows.floats[slot], mask=is_missing)
    if feature.type == "time":
        return pa.array(rows.ints[slot].astype(np.int32), mask=is_missing)
    return pa.array(rows.ints[slot], mask=is_missing)
