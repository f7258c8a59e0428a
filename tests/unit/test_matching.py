"""A category that is spelled nearly like exactly one known value is that value, by each implementation of the rule."""

import random
import unicodedata

import pyarrow as pa
import pytest
import tensorflow as tf

from rowmill.components.preprocessing.matching import folding_table, loose_keys_of
from rowmill.components.records.matching import KnownValues, foldings_for, loose_key, loose_keys

KNOWN = ["Logroño", "08540", "7", "a", "A", "-5", "Straße", "Diyarbakır", "서울", "3.1", "2.0", "01", "001", "Việt"]


def matched(cell, is_loose=True):
    (number,) = KnownValues(KNOWN, is_loose).find(pa.array([cell], pa.binary()))
    return KNOWN[number - 1] if number > 0 else None


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("LOGROÑO", "Logroño"),
        (unicodedata.normalize("NFD", "logroño"), "Logroño"),
        (unicodedata.normalize("NFD", "VIỆT"), "Việt"),
        (unicodedata.normalize("NFD", "서울"), "서울"),
        ("STRASSE", "Straße"),
        ("DIYARBAKIR", "Diyarbakır"),
        ("8540", "08540"),
        ("8540.0", "08540"),
        ("\u00a0０８５４０", "08540"),
        ("007", "7"),
        ("-05.00", "-5"),
        ("2", "2.0"),
        # An exact match wins, and an ambiguous one stays unknown.
        ("a", "a"),
        ("A", "A"),
        ("Ａ", None),
        ("001", "001"),
        ("1", None),
        # These are other values.
        ("Logrono", None),
        ("3.10", None),
        ("70", None),
        ("5", None),
        (b"Logro\xf1o", None),
    ],
)
def test_what_a_cell_matches(cell, value):
    assert matched(cell) == value


def test_a_model_without_the_rule_matches_only_the_same_text():
    assert (matched("8540", is_loose=False), matched(" 08540 ", is_loose=False)) == (None, "08540")


def test_python_the_kernel_and_tensorflow_agree_on_random_texts():
    draw = random.Random(0)
    pieces = [
        "0",
        "0",
        "1",
        ".",
        ".0",
        "-",
        " ",
        "\u00a0",
        "a",
        "A",
        "é",
        "É",
        "e\u0301",
        "ß",
        "SS",
        "ﬁ",
        "０",
        "\ufdfa",
        "😀",
    ]

    def texts(count):
        return ["".join(draw.choices(pieces, k=draw.randint(1, 4))).strip(" ") for _ in range(count)]

    values = sorted(set(texts(300)) - {""})
    cells = sorted(set(texts(20_000)) - {"", *values})
    keys = loose_keys(values)
    wanted = [keys.get(loose_key(cell), -1) for cell in cells]
    assert 500 < sum(index >= 0 for index in wanted) < len(cells) - 500

    numbers = KnownValues(values, is_loose=True).find(pa.array(cells, pa.binary()))
    assert [max(number - 1, -1) for number in numbers] == wanted
    folding = folding_table(foldings_for(set().union(*keys)))
    in_graph = loose_keys_of(tf.constant(cells), folding.lookup).numpy()
    assert [keys.get(key.decode(), -1) for key in in_graph] == wanted
