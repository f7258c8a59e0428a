"""Loading a function that the config names."""

import importlib
import os

from rowmill.components.executors.user_code import UserFunction
from support import write


def test_a_module_that_was_edited_since_its_import_is_run_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for answer in (1, 2):
        write(tmp_path / "edited_module.py", f"def build(): return {answer}")
        assert UserFunction("edited_module:build", "model.function").load()() == answer
    os.utime(write(tmp_path / "old_module.py", "ANSWER = 1\ndef build(): return ANSWER"), (0, 0))
    importlib.invalidate_caches()
    importlib.import_module("old_module").ANSWER = 3
    assert UserFunction("old_module:build", "model.function").load()() == 3
