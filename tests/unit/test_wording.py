"""The helpers that messages are made with."""

import pytest

from rowmill.components.system.wording import did_you_mean, format_number


@pytest.mark.parametrize(
    ("name", "candidates", "hint"),
    [
        ("epoch", ["batch_size", "epochs"], " Did you mean epochs?"),
        ("ADAMM", ["SGD", "Adam"], " Did you mean Adam?"),
        ("rename", ["escape", "delimiter", "label"], ""),
        ("x", [], ""),
    ],
)
def test_only_a_close_match_is_offered(name, candidates, hint):
    assert did_you_mean(name, candidates) == hint


def test_a_match_can_be_quoted():
    assert did_you_mean("specis", ["species"], quote=True) == " Did you mean 'species'?"


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.0000"), (0.12345678, "0.1235"), (12345.6, "12,346"), (0.000123, "0.000123"), (2e-6, "2e-06")],
)
def test_a_small_score_is_not_shown_as_zero(value, text):
    assert format_number(value) == text
