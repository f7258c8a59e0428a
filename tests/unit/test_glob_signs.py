"""A path with glob signs in it is a path."""

import os
from pathlib import Path

import pytest

from rowmill.components.preprocessing.transform_graph import SavedTransform
from rowmill.components.storage import files, links
from rowmill.components.storage.globs import expand_glob
from rowmill.pipeline.running.nodes import require_tensorflow
from steps import Steps
from support import refusal, write


def test_a_glob_below_a_folder_with_signs_matches_only_there(tmp_path, monkeypatch, convert):
    for folder, value in (("w[1]", 1), ("w1", 2)):
        write(tmp_path / folder / "data" / "a.csv", f"x,y\n{value},1\n")
    monkeypatch.chdir(tmp_path / "w[1]")
    assert convert(Path("data/*.csv")).column("x") == [1]
    assert expand_glob(f"{tmp_path}/w[12]/*/a.csv") == [f"{tmp_path}/w1/data/a.csv"]


@pytest.mark.parametrize("name", ["a[1]", "a*", "a?\n", "a\\b"])
def test_a_literal_path_leads_to_the_same_file_until_the_links_go(tmp_path, name):
    link = links.glob_free_path(str(write(tmp_path / name / name / "b" / "file", "mine")))
    assert not set(link) & set("[*?\\") and files.read(link) == b"mine"
    links.remove_links()
    assert not os.path.exists(link) and (tmp_path / name / name / "b" / "file").exists()
    assert links.glob_free_path(str(tmp_path)) == str(tmp_path)


def test_a_transform_is_saved_and_loaded_below_brackets(tmp_path):
    steps = Steps.on(tmp_path / "r[1]", "x,y\n" + "".join(f"{'ab'[row % 2]},{row / 2}\n" for row in range(30)))
    assert SavedTransform(steps.transform().path("graph")).preprocessing.categories[0].values == ["a", "b"]


def test_a_url_with_signs_is_no_root():
    assert "takes a URL with *, ? or [ for a glob" in refusal(require_tensorflow, "ram://bucket/r[1]")
