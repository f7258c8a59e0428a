"""The list of an artifact's files, and whether a folder still matches it."""

import hashlib
import os

import pytest

from rowmill.components.executors.manifests import ArtifactManifest, saved_model_hash
from support import write

HASHES = {"a": hashlib.sha256(b"one").hexdigest(), "logs/b": hashlib.sha256(b"three").hexdigest()}


@pytest.fixture
def manifest(tmp_path):
    for name, text in (("a", "one"), ("logs/b", "three")):
        os.utime(write(tmp_path / name, text), (7, 7))
    return ArtifactManifest.of(str(tmp_path))


def test_each_file_has_its_size_time_and_hash(manifest, tmp_path):
    assert manifest.files == {"a": (3, 7, HASHES["a"]), "logs/b": (5, 7, HASHES["logs/b"])}
    assert ArtifactManifest.parse(manifest.text()) == manifest.verified(str(tmp_path)) == manifest
    assert ArtifactManifest.of(str(tmp_path), {"a": "known"}).hashes == HASHES | {"a": "known"}


def test_the_content_hash_covers_names_and_bytes_and_nothing_incidental(manifest):
    text = f'{{"a": "{HASHES["a"]}", "logs/b": "{HASHES["logs/b"]}"}}'
    assert manifest.content_hash() == hashlib.sha256(text.encode()).hexdigest()
    assert manifest.content_hash(["logs"]) == ArtifactManifest(files={"a": (3, 99, HASHES["a"])}).content_hash()


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "a").unlink(),
        lambda folder: write(folder / "c", ""),
        lambda folder: write(folder / "a", "two"),
        lambda folder: os.utime(write(folder / "a", "on"), (7, 7)),
    ],
    ids=["a file less", "a file more", "other bytes", "another size at the same time"],
)
def test_a_damaged_folder_does_not_match(manifest, tmp_path, damage):
    damage(tmp_path)
    assert manifest.verified(str(tmp_path)) is None


def test_a_file_that_was_only_touched_matches_and_gets_its_new_time(manifest, tmp_path):
    os.utime(tmp_path / "a", (9, 9))
    assert manifest.verified(str(tmp_path)).files == manifest.files | {"a": (3, 9, HASHES["a"])}


def test_a_saved_model_is_known_by_its_graph_and_variables():
    own = {"saved_model.pb": "1", "variables/variables.index": "2"}
    assert saved_model_hash(own | {"assets.extra/pushed.json": "3"}) == saved_model_hash(own)
    assert all(saved_model_hash(own | {name: "0"}) != saved_model_hash(own) for name in own)
