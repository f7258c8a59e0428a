import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.components.records.decode import MALFORMED, ExampleDecoder, RecordDecodeError
from rowmill.components.records.encode import ExampleEncoder
from rowmill.components.records.features import Feature
from rowmill.components.records.framing import find_frames, frame
from rowmill.components.records.kernels import readonly_view
from rowmill.components.records.rows import Rows, Slots, concatenate_rows, list_cells

ITEMS = {"integer": st.integers(-(2**63), 2**63 - 1), "float": st.floats(width=32, allow_nan=False)}
ITEMS["text"] = st.binary(max_size=200)


def rows_of(lists, kind):
    flat = [item for one in lists for item in one or ()]
    items = pa.array(flat, pa.binary()) if kind == "text" else np.array(flat, float if kind == "float" else np.int64)
    cells = list_cells(items, np.cumsum([0, *(len(one or ()) for one in lists)]))
    none = np.empty((0, len(lists)))
    return Rows(none, none.astype(np.int64), none.astype(bool), cells, np.array([[one is not None for one in lists]]))


def decoded(data, slots):
    bounds, _ = find_frames(data := readonly_view(data.tobytes()))
    return ExampleDecoder(slots).decode(data, bounds[:-1], bounds[1:]), bounds


@pytest.mark.parametrize("kind", ITEMS)
@settings(max_examples=30, deadline=None)
@given(data=st.data())
def test_lists_are_real_example_lists_and_come_back(kind, data):
    import tensorflow as tf

    lists = data.draw(st.lists(st.none() | st.lists(ITEMS[kind], max_size=40), min_size=1, max_size=5))
    slots = Slots([feature := Feature("v", kind, is_list=True)])
    records = ExampleEncoder(slots).encode(rows_of(lists, kind))
    rows, bounds = decoded(records, slots)
    for one, start, end in zip(lists, bounds, bounds[1:], strict=False):
        found = tf.train.Example.FromString(records[start + 12 : end - 4].tobytes()).features.feature
        assert (list(getattr(found["v"], f"{feature.kind}_list").value) if "v" in found else None) == one
    assert rows.lists(slots, "v").to_pylist() == lists
    twice = concatenate_rows([rows, rows.take(np.arange(len(rows))[::-1])], slots)
    assert twice.lists(slots, "v").to_pylist() == lists + lists[::-1]


def test_a_list_that_is_cut_short_is_refused():
    record = b"\n\x0c\n\n\n\x01v\x12\x05\x1a\x03\n\x01\x81"  # Its one varint never ends.
    with pytest.raises(RecordDecodeError) as caught:
        decoded(frame(record), Slots([Feature("v", "integer", is_list=True)]))
    assert (caught.value.problem, caught.value.feature) == (MALFORMED, 0)
