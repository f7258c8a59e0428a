"""The JSON documents that Rowmill stores."""

import json

import pytest

from rowmill.components.executors.manifests import Manifest
from rowmill.components.formats.anomalies import Anomalies
from rowmill.components.formats.blocks import Blocks
from rowmill.components.formats.evaluation import Evaluation
from rowmill.components.formats.examples import Examples
from rowmill.components.formats.network import Layers
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.formats.pushed import Pushed
from rowmill.components.formats.training import Training, Trials
from rowmill.components.formats.weights import WeightsManifest
from rowmill.pipeline.store.root import Pointer, Store
from rowmill.pipeline.store.runs import stored_run
from support import refusal, write

IN_FILES = [
    Anomalies,
    Blocks,
    Evaluation,
    Examples,
    Layers,
    Pointer,
    Preprocessing,
    Pushed,
    Training,
    Trials,
    WeightsManifest,
]


@pytest.mark.parametrize("kind", IN_FILES)
def test_a_file_of_a_later_version_is_refused(tmp_path, kind):
    path = write(tmp_path / kind.FILE, '{"version": 9}')
    said = refusal(kind.load, str(tmp_path))
    assert said == f"{path} has format version 9, and this Rowmill reads up to {kind.VERSION}. Upgrade Rowmill."


def test_a_property_or_a_run_of_a_later_version_is_refused(tmp_path):
    assert refusal(Manifest.parse, '{"version": 2}').startswith("The store has format version 2")
    context = (store := Store(tmp_path)).context("pipeline_run", "r1")
    context.custom_properties["rowmill_run"].string_value = '{"version": 3}'
    store.put(context)
    assert "has format version 3, and this Rowmill reads up to 2" in refusal(stored_run, "r1", store)


def test_a_document_starts_with_its_version_and_reads_back(tmp_path):
    (pushed := Pushed(model="größe", sizes={"a": 1})).save(str(tmp_path))
    text = (tmp_path / "assets.extra" / "pushed.json").read_text(encoding="utf-8")
    assert text.startswith('{\n "version": 1,\n "model": "größe",\n') and text.endswith("\n}\n")
    assert Pushed.load(str(tmp_path)) == pushed


def test_a_field_may_be_added_without_a_new_version():
    assert Pushed.parse('{"version": 1, "model": "m", "later": 1}') == Pushed(model="m", sizes={})


def test_blocks_do_not_store_where_they_lie(tmp_path):
    Blocks(folder="/former", widths=(1, 0, 1), splits={}).save(str(tmp_path))
    stored = json.loads((tmp_path / "blocks.json").read_text())
    assert stored["version"] == Blocks.VERSION and "folder" not in stored
    assert Blocks.load(str(tmp_path)).folder == str(tmp_path)
