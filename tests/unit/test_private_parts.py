"""Each use of a part of a library that is not public, in components/system/private."""

import errno
import inspect
import os
import sqlite3
import traceback
from pathlib import Path

import apache_beam as beam
import keras
import ml_metadata
import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from tfx import v1 as tfx

from rowmill.components.storage.private import beam_parts
from rowmill.components.system.private import keras_parts, messages, numba_parts, tfdv_parts, tft_parts, tfx_parts
from rowmill.components.workers.shipped_code import IncompatibleWorkerError


def test_beam_says_whether_its_file_systems_have_options(monkeypatch):
    systems = beam.io.filesystems.FileSystems
    monkeypatch.setattr(systems, "_pipeline_options", None)
    monkeypatch.setattr(beam.options.value_provider.RuntimeValueProvider, "runtime_options", None)
    assert not beam_parts.file_system_options()
    options = PipelineOptions([])
    systems.set_options(options)
    assert beam_parts.file_system_options() is options


def test_keras_says_what_made_a_tensor():
    first, second, layer = keras.Input([2]), keras.Input([2]), keras.layers.Dense(3)
    early, late = layer(first), layer(second)
    maker, call = keras_parts.producer_of(early)
    assert maker is layer and call.input_tensors[0] is first and keras_parts.last_call(layer).output_tensors[0] is late


def test_keras_builds_a_models_loss_from_a_batch_and_fit_does_not_again(monkeypatch):
    model, batch = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)]), (tf.ones([4, 2]), tf.ones([4, 1]))
    model.compile("sgd", "mse", run_eagerly=True)
    assert "self._maybe_symbolic_build(" in inspect.getsource(model.fit)
    keras_parts.build_from_batch(model, batch)
    assert model._compile_loss.built
    monkeypatch.setattr(model, "_symbolic_build", None)
    model.fit(*batch, verbose=0)


def test_an_oracle_keeps_its_trials_in_a_folder(tmp_path):
    import keras_tuner

    oracle = keras_tuner.oracles.RandomSearchOracle(keras_tuner.Objective("loss", "min"), 1)
    keras_parts.keep_trials_in(oracle, str(tmp_path))
    assert oracle.create_trial("one").status == "RUNNING" and list(tmp_path.glob("trials/*"))


def test_tft_passes_a_range_on_and_applies_a_saved_graph(tmp_path):
    def preprocess(raw):
        hashed = tft.bucketize(raw["x"], 2)
        tft_parts.pass_on_range(hashed, same := hashed + 0)
        return {"same": same}

    described = tft.DatasetMetadata.from_feature_spec({"x": tf.io.FixedLenFeature([], tf.float32)})
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(tmp_path / "scratch")):
        rows = pipeline | beam.Create([{"x": float(x)} for x in range(10)])
        _ = (rows, described) | tft_beam.AnalyzeDataset(preprocess) | tft_beam.WriteTransformFn(str(tmp_path))
    output = tft.TFTransformOutput(str(tmp_path))
    assert output.num_buckets_for_transformed_feature("same") == 2
    transform, resources = tft_parts.load_graph(output.transform_savedmodel_dir)
    assert transform({"x": tf.constant([0.0, 9.0])})["same"].numpy().tolist() == [0, 1] and resources


def test_a_graph_without_analyzers_is_saved_as_tft_saves_it(tmp_path):
    def make_table():
        return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], np.array([7])), -1)

    def preprocess(raw):
        codes = tft.make_and_track_object(make_table, "codes").lookup(raw["é b"])
        return {"codes": codes, "label": 2 * raw["é_b"]}

    spec = {"é b": tf.io.FixedLenFeature([], tf.string), "é_b": tf.io.FixedLenFeature([], tf.float32)}
    with beam.Pipeline("FnApiRunner") as pipeline, tft_beam.Context(str(tmp_path / "scratch")):
        rows = (pipeline | beam.Create([{"é b": b"a", "é_b": 1.0}]), tft.DatasetMetadata.from_feature_spec(spec))
        _ = rows | tft_beam.AnalyzeDataset(preprocess) | tft_beam.WriteTransformFn(str(tmp_path / "tft"))
    type_specs = {name: tf.TensorSpec([None], feature.dtype) for name, feature in spec.items()}
    tft_parts.save_graph(preprocess, type_specs, str(tmp_path / "ours"))
    ours, theirs = (tft.TFTransformOutput(str(tmp_path / name)) for name in ("ours", "tft"))
    assert ours.transformed_metadata == theirs.transformed_metadata
    for output in (ours, theirs):  # Serving has no label.
        assert output.transform_features_layer()({"é b": tf.constant(["a", "b"])})["codes"].numpy().tolist() == [7, -1]


def test_tfdv_describes_a_batch_in_memory():
    (dataset,) = tfdv_parts.statistics_of(pa.record_batch([pa.array([[1.0], None, [3.0]])], ["x"])).datasets
    assert (dataset.num_examples, dataset.features[0].num_stats.mean) == (3, 2)


def test_numba_compiles_our_instructions_without_reference_counts():
    import numba

    @numba.njit(_nrt=False)
    def through(data):
        numba_parts.store8(data, 8, numba_parts.float_bits(np.float32(1.5)))
        return numba_parts.bits_float(numba_parts.load8(data, 8)), numba_parts.double_bits(2.0)

    assert through(np.zeros(16, np.uint8)) == (1.5, 2**62)
    assert "NRT_incref" not in through.inspect_llvm(through.signatures[0])


@tfx.dsl.components.component
def Three() -> tfx.dsl.components.OutputDict(number=int):
    return {"number": 3}


def test_tfxs_launcher_calls_our_hooks(tmp_path):
    store, seen = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "store")), []
    client = ml_metadata.MetadataStore(store)

    class Reusing(tfx_parts.Launcher):
        def before(self, info, execution):
            self.join_context("key", "same")
            return {"number": client.get_artifacts()} if seen else None

        def around(self, info, execute):
            seen.append(info.execution_id)
            return execute(info)

    for run_id in ("first", "second"):
        step = Three()
        assert tfx_parts.upstream_of([step]) == {"Three": set()}
        compiled = tfx_parts.compile_for_run(tfx.dsl.Pipeline("p", str(tmp_path), store, [step]), run_id)
        Reusing(compiled, "Three", store).launch()
    joined = client.get_executions_by_context(client.get_context_by_type_and_name("key", "same").id)
    first, second = sorted(joined, key=lambda execution: execution.id)
    assert seen == [first.id] and second.last_known_state == second.CACHED
    (number,) = client.get_artifacts()
    (output,) = client.get_events_by_execution_ids([second.id])
    assert (output.type, output.artifact_id) == (output.OUTPUT, number.id) and Path(number.uri).read_text() == "3"


@pytest.mark.parametrize("library", ["python", "tensorflow", "sqlite"])
def test_each_librarys_words_for_a_full_disk(library):
    if library != "sqlite" and not os.path.exists("/dev/full"):
        pytest.skip("There is no /dev/full.")
    with pytest.raises((OSError, tf.errors.OpError, sqlite3.Error)) as caught:
        if library == "sqlite":
            sqlite3.connect(":memory:").executescript("PRAGMA max_page_count = 1; CREATE TABLE t (x)")
        with (open if library == "python" else tf.io.gfile.GFile)("/dev/full", "w") as file:
            file.write("x")
    assert messages.is_disk_full(caught.value) and not messages.is_disk_full(OSError(errno.EIO, os.strerror(errno.EIO)))


def test_a_workers_exception_is_found_in_a_runners_traceback():
    def unfit(_):
        raise IncompatibleWorkerError("it has pyarrow 1.2, and so on.")

    with pytest.raises(RuntimeError) as caught, beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(unfit)
    error = RuntimeError("".join(traceback.format_exception(caught.value)))
    assert messages.raised_on_worker(error, IncompatibleWorkerError) == "it has pyarrow 1.2, and so on."
