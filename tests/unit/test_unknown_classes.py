"""Held-out rows of a class that training never saw must not flatter the score."""

from rowmill.components.formats.blocks import BlocksMetadata
from steps import Steps
from support import refusal

TRAIN = [f"{at}.5,{'ab'[at % 2]},train" for at in range(60)]
TEST = [f"{at}.25,{'abc'[at % 3]},test" for at in range(30)]
TABLE = "\n".join(["x,y,part", *TRAIN, *TEST])
BY_PART = "split={column: part, eval: 0}"


def test_many_such_rows_are_refused(tmp_path):
    said = refusal(Steps.on(tmp_path, TABLE, BY_PART).transform)
    assert "In 10 of 30 test rows, 'y' has a class that no training row has ('c')" in said and "model.classes" in said


def test_with_every_class_listed_they_are_scored(tmp_path):
    steps = Steps.on(tmp_path, TABLE, BY_PART, "model.classes=[a, b, c]").transform()
    assert BlocksMetadata.load(steps.path("blocks")).rows_in("test") == 30
