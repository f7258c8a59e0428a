"""Which of training's values the server's example may show."""

import pytest

from rowmill.components.formats.preprocessing import (
    CategoricalInput,
    FittedLabel,
    ListFormat,
    NumericInput,
    Preprocessing,
    TokenBag,
)
from rowmill.components.inference.example_row import example_row
from rowmill.components.inference.placeholders import can_be_shown
from rowmill.components.records.features import Feature


@pytest.mark.parametrize("values", [["Dream", "Biscoe"], ["yes", "NO"], ["Köln"], ["1", "12"], [2007, 2008]])
def test_a_few_plain_words_or_small_numbers_are_shown(values):
    assert can_be_shown("x", values)


@pytest.mark.parametrize(
    "odd", ["ann@example.invalid", "Ann Lee", "ann.lee", "AnnLee", "张伟", "+15550100", "02134", "AB12", 5550100]
)
def test_one_value_that_may_be_personal_hides_all(odd):
    assert not can_be_shown("x", ["none", odd])


def test_many_values_are_hidden_and_a_name_breaks_the_tie_for_plain_words():
    assert not can_be_shown("x", list("abcdefghijklm"))
    assert not any(can_be_shown(name, ["Ann", "Bob"]) for name in ("FirstName", "sold_by", "agents", "shop_id"))


def test_the_example_has_no_hidden_category_code_item_or_word():
    kinds = {"kind": "text", "mail": "text", "phone": "integer", "to": "text", "note": "text"}
    fitted = Preprocessing(
        inputs=[Feature(name, kind) for name, kind in kinds.items()],
        label=FittedLabel(Feature("y", "float"), "regression"),
        numbers=[NumericInput("phone", 0, "z_score", fill=5550142.0)],
        categories=[
            CategoricalInput("kind", "vocabulary", 2, ["red", "blue"]),
            CategoricalInput("mail", "vocabulary", 1, ["ann@example.invalid"]),
            CategoricalInput("phone", "vocabulary", 2, [5550142, 5550199]),
        ],
        bags=[TokenBag("to", "sum", ["ann@example.invalid"], [1.0]), TokenBag("note", "text", ["ann"], [1.0])],
        lists={"to": ListFormat(";", False)},
    )
    assert example_row(fitted) == {"kind": "red", "mail": "text", "phone": 5550000, "to": ["text"], "note": "text"}
