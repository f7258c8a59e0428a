"""Loading a function that the config names."""

import importlib
import os
import shutil

import pytest

from rowmill.components.executors.user_code import UserFunction
from rowmill.pipeline import load_config
from rowmill.pipeline.running import attachments, extension
from rowmill.pipeline.store.record import Run
from support import refusal, write

KEY = "model.function"
# For each way to reach the file that has UNITS: the reference, that file, and the other files.
LAYOUTS = {
    "beside": ("net.py", "helper.py", {"net.py": "from helper import UNITS\nbuild = lambda: UNITS"}),
    "in a function, through another": (
        "net.py",
        "helper.py",
        {"net.py": "def build():\n import between\n return between.UNITS", "between.py": "from helper import *"},
    ),
    "on the path": (
        "net.py",
        "path/helper.py",
        {"net.py": "import importlib\nbuild = lambda: importlib.import_module('helper').UNITS"},
    ),
    "in a folder that it adds to the path": (
        "net.py",
        "lib/far_helper.py",
        {
            "net.py": "import sys, pathlib\nHERE = pathlib.Path(__file__).parent\nsys.path.append(str(HERE / 'lib'))\n"
            "from far_helper import UNITS\nbuild = lambda: UNITS"
        },
    ),
    "beside an installed library": (
        "net.py",
        "helper.py",
        {"net.py": "from helper import UNITS\nbuild = lambda: UNITS", "other-1.0.dist-info/RECORD": "other.py,,"},
    ),
    "a package": (
        "shop.net",
        "path/shop/sizes.py",
        {"path/shop/__init__.py": "", "path/shop/net.py": "from . import sizes\nbuild = lambda: sizes.UNITS"},
    ),
    "a package with no __init__": (
        "loose.net",
        "path/loose/sizes.py",
        {"path/loose/net.py": "from .sizes import UNITS\nbuild = lambda: UNITS"},
    ),
}


@pytest.fixture(params=LAYOUTS)
def project(request, tmp_path, monkeypatch):
    """A function that answers 1, and the file that it has the answer from."""
    place, helper, others = LAYOUTS[request.param]
    folder = tmp_path / "project"
    for name, source in (others | {helper: "UNITS = 1"}).items():
        write(folder / name, source)
    monkeypatch.syspath_prepend(folder / "path")
    return UserFunction(f"{folder / place if place.endswith('.py') else place}:build", KEY), folder / helper


def test_an_edit_to_an_imported_module_changes_the_hash_and_the_answer(project):
    function, helper = project
    first = function.sha256()
    assert function.load()() == 1
    write(helper, "UNITS = 2")
    assert function.sha256() != first and function.load()() == 2
    write(helper, "UNITS = 1")
    assert function.sha256() == first and function.load()() == 1


@pytest.mark.parametrize("is_gone", [False, True], ids=["edited", "gone, as in a pod"])
def test_the_recorded_modules_are_restored(project, tmp_path, is_gone):
    function, helper = project
    config, digest = load_config({"model": {"function": function.reference}}), function.sha256()
    run = Run("id", "name", attached=attachments.attached_files(config))
    assert attachments.with_recorded_files(config, run, str(tmp_path / "unused")).model.function == function.reference
    write(helper, "UNITS = 2")
    assert function.load()() == 2
    if is_gone:
        shutil.rmtree(tmp_path / "project")
    restored = attachments.with_recorded_files(config, run, str(tmp_path / "scratch")).model.user_function
    assert restored.load()() == 1 and restored.sha256() == digest


def test_a_record_without_modules_goes_by_the_file_alone(project):
    recorded = attachments.attachment(KEY, project[0].reference)
    del recorded["modules"]
    assert attachments.is_unchanged(KEY, recorded | {"sha256": "of the file alone"})


def test_libraries_are_not_followed_or_shadowed(tmp_path, monkeypatch):
    write(tmp_path / "target" / "vendored.py", "")
    write(tmp_path / "target" / "vendored-1.0.dist-info" / "RECORD", "vendored.py,,")
    monkeypatch.syspath_prepend(tmp_path / "target")
    for name in ("json", "numpy", "google"):
        write(tmp_path / f"{name}.py", "raise SystemExit")
    path = write(tmp_path / "net.py", "import json, numpy, google.protobuf, vendored, rowmill.pipeline, __main__")
    assert UserFunction(str(path), KEY).code().imported == []


def test_an_error_is_blamed_on_the_module_that_raised_it(tmp_path):
    write(tmp_path / "faulty.py", "\n1 / 0")
    function = UserFunction(str(write(tmp_path / "net.py", "import faulty")), KEY)
    assert "faulty.py, line 2: ZeroDivisionError" in refusal(function.load)


def test_an_added_step_is_keyed_on_the_modules_that_its_code_imports(tmp_path):
    write(tmp_path / "limits.py", "MOST = 1")
    path = write(tmp_path / "own.py", "import limits\nclass Step: pass")
    executor = UserFunction(f"{path}:Step", "graph.extend").load()
    first = extension.identify(executor, {})
    write(tmp_path / "limits.py", "MOST = 2")
    assert extension.identify(executor, {}) != first


def test_a_module_that_was_edited_since_its_import_is_run_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for answer in (1, 2):
        write(tmp_path / "edited_module.py", f"def build(): return {answer}")
        assert UserFunction("edited_module:build", "model.function").load()() == answer
    os.utime(write(tmp_path / "old_module.py", "ANSWER = 1\ndef build(): return ANSWER"), (0, 0))
    importlib.invalidate_caches()
    importlib.import_module("old_module").ANSWER = 3
    assert UserFunction("old_module:build", "model.function").load()() == 3


def test_an_installed_package_is_hashed_with_its_own_modules_and_not_recorded(tmp_path, monkeypatch):
    package = tmp_path / "site-packages" / "firm"
    write(package / "__init__.py", "")
    write(package / "net.py", "import numpy\nfrom .sizes import UNITS\nbuild = lambda: UNITS")
    monkeypatch.syspath_prepend(package.parent)
    function, hashes = UserFunction("firm.net:build", KEY), set()
    for units in (1, 2):
        write(package / "sizes.py", f"UNITS = {units}")
        hashes.add(function.sha256())
        assert function.load()() == units
    assert len(hashes) == 2 and function.code().imported == []
