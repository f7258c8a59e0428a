"""The JSON documents that Rowmill stores."""

import json

import pytest

from rowmill.components.executors.manifests import ArtifactManifest
from rowmill.components.formats.anomalies import AnomalyReport
from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.evaluation import Evaluation
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.network import NetworkDescription
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.formats.pushed import PushMarker
from rowmill.components.formats.training import TrainingReport, TunerCheckpoint
from rowmill.components.formats.weights import WeightsManifest
from rowmill.pipeline.store.root import Store, StorePointer
from rowmill.pipeline.store.runs import stored_run
from support import refusal, write

IN_FILES = [
    AnomalyReport,
    BlocksMetadata,
    Evaluation,
    ExamplesMetadata,
    NetworkDescription,
    StorePointer,
    Preprocessing,
    PushMarker,
    TrainingReport,
    TunerCheckpoint,
    WeightsManifest,
]


@pytest.mark.parametrize("kind", IN_FILES)
def test_a_file_of_a_later_version_is_refused(tmp_path, kind):
    path = write(tmp_path / kind.FILE, '{"version": 9}')
    said = refusal(kind.load, str(tmp_path))
    assert said == f"{path} has format version 9, and this Rowmill reads up to {kind.VERSION}. Upgrade Rowmill."


def test_a_property_or_a_run_of_a_later_version_is_refused(tmp_path):
    assert refusal(ArtifactManifest.parse, '{"version": 2}').startswith("The store has format version 2")
    context = (store := Store(tmp_path)).context("pipeline_run", "r1")
    context.custom_properties["rowmill_run"].string_value = '{"version": 3}'
    store.put(context)
    assert "has format version 3, and this Rowmill reads up to 2" in refusal(stored_run, "r1", store)


def test_a_document_starts_with_its_version_and_reads_back(tmp_path):
    (pushed := PushMarker(model="größe", sizes={"a": 1})).save(str(tmp_path))
    text = (tmp_path / "assets.extra" / "pushed.json").read_text(encoding="utf-8")
    assert text.startswith('{\n "version": 1,\n "model": "größe",\n') and text.endswith("\n}\n")
    assert PushMarker.load(str(tmp_path)) == pushed


def test_a_field_may_be_added_without_a_new_version():
    assert PushMarker.parse('{"version": 1, "model": "m", "later": 1}') == PushMarker(model="m", sizes={})


def test_blocks_do_not_store_where_they_lie(tmp_path):
    BlocksMetadata(folder="/former", widths=(1, 0, 1), splits={}).save(str(tmp_path))
    stored = json.loads((tmp_path / "blocks.json").read_text())
    assert stored["version"] == BlocksMetadata.VERSION and "folder" not in stored
    assert BlocksMetadata.load(str(tmp_path)).folder == str(tmp_path)
