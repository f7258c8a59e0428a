"""Cutting a request into batches, and its JSON in both directions."""

import json
import math

import numpy as np
import pytest

from rowmill.components.inference.batches import split_by_size
from rowmill.pipeline.serving.json_bodies import EncodedList, encode_json, parse_json
from rowmill.pipeline.serving.limits import RequestError


def test_batches_are_bounded_however_unevenly_the_text_lies():
    lengths = [0] * 50 + [40] * 6 + [500] + [0] * 43
    columns = {"text": np.array([b"a" * length for length in lengths], object), "row": np.arange(100.0)}
    batches = split_by_size(columns, row_size=2, max_size=100)
    assert np.concatenate([batch.columns["row"] for batch in batches]).tolist() == list(range(100))
    assert sum(batch.size for batch in batches) == 2 * 100 + sum(lengths)
    assert [(batch.rows, batch.size) for batch in batches if batch.size > 100] == [(1, 502)]
    assert split_by_size({"row": np.arange(0.0)}, 2, 100) == []


def test_an_answer_in_pieces_is_what_json_dumps_gives():
    values = EncodedList()
    values.extend([{"é": 1.5}, None])
    values.extend([[2]])
    document = {"outputs": {"a": values, '"': EncodedList()}, "none": {}, "warnings": ["x"]}
    plain = document | {"outputs": {"a": [{"é": 1.5}, None, [2]], '"': []}}
    assert encode_json(document) == json.dumps(plain).encode()


def test_only_the_word_is_infinity():
    numbers = parse_json(b"[1e999, -1e999, 1e-999, Infinity]")
    assert [math.isinf(number) for number in numbers] == [False, False, False, True]
    assert numbers[0] == -numbers[1] > 1e308 and numbers[2] == 0


def test_keys_are_limited_in_each_object_and_colons_in_text_are_none():
    widest = b"{%s}" % b",".join([b'"a":[]'] * 100_000)
    assert parse_json(b'[%s, {"b": "%s"}]' % (widest, b":" * 100_001)) == [{"a": []}, {"b": ":" * 100_001}]
    with pytest.raises(RequestError, match="over 100,000 keys"):
        parse_json(b"{%s}" % b",".join([b'"a":0'] * 100_001))
