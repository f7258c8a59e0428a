"""Every name that a release has had is still there."""

import importlib.util
from pathlib import Path

import pytest

import surface

LISTED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
PRINTED = {name for name in LISTED if name.startswith(("json", "signature"))}


def test_commands_flags_config_keys_and_python_names():
    today = surface.declared()
    assert not LISTED - PRINTED - today
    assert not today - LISTED, "Run `make surface`."


@pytest.mark.slow
@pytest.mark.ci
def test_json_fields_and_signatures(tmp_path):
    wanted = {name for name in PRINTED if importlib.util.find_spec("kfp") or not name.startswith("json kubeflow")}
    today = surface.printed(tmp_path)
    assert not wanted - today
    assert not today - wanted, "Run `make surface`."
