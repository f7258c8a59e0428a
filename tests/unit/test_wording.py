"""The helpers that messages are made with."""

import pytest

from rowmill.components.system.wording import did_you_mean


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
