"""Turns rows back into Arrow, for a query or an output."""

import numpy as np
import pyarrow as pa

from ...records.features import Feature
from ...records.rows import Rows, Slots
from ...system.errors import DataError

_TYPES = {"integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_(), "text": pa.string()}
_TYPES |= {"date": pa.timestamp("s"), "time": pa.time32("s")}  # Dates are in UTC.


def arrow_schema(slots: Slots) -> pa.Schema:
    """Lists and vectors are both lists."""
    kinds = ((one.name, _TYPES[one.type], one.is_list or one.shape) for one in slots.features)
    return pa.schema({name: pa.list_(kind) if is_several else kind for name, kind, is_several in kinds})


def to_arrow(rows: Rows, slots: Slots) -> pa.RecordBatch:
    """What is missing is null."""
    schema, arrays = arrow_schema(slots), []
    for feature, kind in zip(slots.features, schema.types, strict=True):
        try:
            arrays.append(_array(rows, slots, feature).cast(kind))
        except pa.ArrowInvalid:
            raise DataError(f"Column {feature.name!r} holds bytes that are not text. Add it to data.drop.") from None
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def _array(rows: Rows, slots: Slots, feature: Feature) -> pa.Array:
    if feature.is_list or feature.shape:
        return rows.lists(slots, feature.name)
    slot, absent = slots[feature.name].start, ~rows.present(slots, feature.name)[0]
    if feature.kind == "bytes":
        return rows.text(slot).take(pa.array(np.arange(len(rows)), mask=absent))
    values = (rows.floats if feature.kind == "float" else rows.ints)[slot]
    return pa.array(values.astype(np.int32) if feature.type == "time" else values, mask=absent)
