"""What a run leaves behind."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import keras
import ml_metadata
import numpy as np
import pandas
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from ml_metadata.proto import metadata_store_pb2

from rowmill import pipeline
from support import example, predict_with_numpy, read_csv, read_records, refusal, rowmill_here


def split_rows(messy, name):
    return read_records(sorted(Path(messy.run.paths["examples"], f"Split-{name}").iterdir()))


def serving_inputs(rows):
    def column(name, values):
        if name == "day":
            return np.array([f"{np.datetime64(value + 19800, 's')}+05:30" if value else "" for value in values], object)
        if name in ("kind", "user"):
            return np.array([value or "" for value in values], object)
        return np.array([np.nan if value is None else value for value in values], np.float32)

    return {name: column(name, [row[name] for row in rows]) for name in rows[0] if name not in ("constant", "empty")}


@pytest.fixture(scope="module")
def expected(messy, new_rows):
    return predict_with_numpy(Path(messy.run.paths["weights"]).parent, new_rows[0])[:, 0]


def test_every_row_is_accounted_for(messy):
    assert sum(messy.run.rows.values()) == 3000 and messy.run.rejected_rows == 1
    assert {name: len(split_rows(messy, name)) for name in messy.run.rows} == messy.run.rows
    assert read_csv(messy.run.paths["rejects"])[0]["line"] == "3002"
    unlabelled = sum("Price" not in row for row in split_rows(messy, "train"))
    assert f"Left out {unlabelled} train rows with no label." in messy.run.warnings
    assert messy.run.training["steps"] == 8 * -(-(messy.run.rows["train"] - unlabelled) // 32)


def test_the_store_holds_standard_artifacts_with_counts_and_hashes(messy):
    config = metadata_store_pb2.ConnectionConfig(sqlite={"filename_uri": str(messy.root / "metadata.sqlite")})
    store = ml_metadata.MetadataStore(config)
    kinds = {kind.name for kind in store.get_artifact_types()}
    assert kinds >= {"Examples", "ExampleStatistics", "Schema", "TransformGraph", "Model", "RowmillWeightsCsv"}
    (examples,) = store.get_artifacts_by_uri(messy.run.paths["examples"])
    facts = examples.custom_properties
    assert (facts["rows_train"].int_value, facts["rejected_rows"].int_value) == (messy.run.rows["train"], 1)
    source = hashlib.sha256(Path(messy.config["data"]["path"]).read_bytes()).hexdigest()
    assert json.loads(facts["input_files"].string_value)[0]["sha256"] == source
    for name, (*_, digest) in json.loads(facts["manifest"].string_value)["files"].items():
        assert hashlib.sha256(Path(examples.uri, name).read_bytes()).hexdigest() == digest


def test_tfdv_reads_the_statistics_and_the_schema(messy):
    statistics = tfdv.load_stats_binary(f"{messy.run.paths['statistics']}/Split-train/FeatureStats.pb")
    schema = tfdv.load_schema_text(f"{messy.run.paths['schema']}/schema.pbtxt")
    masses = [row["Mass (g)"] for row in split_rows(messy, "train") if "Mass (g)" in row]
    found = tfdv.get_feature_stats(statistics.datasets[0], tfdv.FeaturePath(["Mass (g)"]))
    assert found.num_stats.mean == pytest.approx(np.mean(masses))
    assert {one.name: one.num for one in found.custom_stats}["exact_missing"] == messy.run.rows["train"] - len(masses)
    assert not tfdv.validate_statistics(statistics, schema).anomaly_info


def test_constants_are_fitted_on_training_rows_before_filling(messy):
    train = [row for row in split_rows(messy, "train") if "Price" in row]
    steps = {
        (step["column"], step["method"]): step
        for step in read_csv(Path(messy.run.paths["weights"]).with_name("preprocessing.csv"))
    }

    def constants(column, method):
        return [float(steps[column, method][key]) for key in ("mean", "scale")]

    def values(column):
        return np.array([row[column] for row in train if column in row])

    assert constants("Mass (g)", "z_score") == pytest.approx(
        [values("Mass (g)").mean(), values("Mass (g)").std()], rel=1e-12
    )
    assert float(steps["Mass (g)", "z_score"]["fill"]) == pytest.approx(values("Mass (g)").mean())
    assert constants("a b", "log") == pytest.approx([np.log1p(values("a b")).mean(), np.log1p(values("a b")).std()])
    assert constants("1st", "min_max") == pytest.approx([values("1st").min(), np.ptp(values("1st"))])
    assert constants("raw", "none") == [0, 1]
    assert constants("Price", "z_score") == pytest.approx([values("Price").mean(), values("Price").std()])
    assert float(steps["a_b", "buckets"]["value"]) == np.quantile(values("a_b"), 0.75, method="higher")
    assert ("Mass (g)", "is_missing") in steps and ("1st", "is_missing") not in steps
    assert not {column for column, _ in steps} & {"col0", "constant", "empty"}


def test_odd_columns_are_named_in_warnings(messy):
    warnings = "\n".join(messy.run.warnings)
    assert "same value in 'constant'" in warnings and "has a value in 'empty'" in warnings
    assert "Infinite values count as missing in 'raw'" in warnings


def test_metrics_are_in_the_labels_own_units(messy):
    rows = [row for row in split_rows(messy, "test") if "Price" in row]
    truth = np.array([row["Price"] for row in rows])
    errors = predict_with_numpy(Path(messy.run.paths["weights"]).parent, rows)[:, 0] - truth
    wanted = {
        "rmse": np.sqrt(np.mean(errors**2)),
        "mae": np.abs(errors).mean(),
        "r2": 1 - np.mean(errors**2) / truth.var(),
    }
    assert {name: messy.run.metrics["test"][name] for name in wanted} == pytest.approx(wanted, rel=1e-4)
    assert wanted["r2"] > 0.8


def test_numpy_predicts_from_the_csv_files_as_the_saved_model_does(messy, new_rows, expected):
    signatures = tf.saved_model.load(messy.run.paths["model"]).signatures
    columns = {name: tf.constant(values) for name, values in serving_inputs(new_rows[0]).items()}
    columns["a_b_"] = columns.pop("a b")  # TensorFlow would spell it as it spells the column a_b.
    np.testing.assert_allclose(signatures["serving_default"](**columns)["prediction"], expected, rtol=1e-6)
    rows = [{name: value for name, value in row.items() if value is not None} for row in new_rows[0][2:]]
    answer = signatures["serving_examples"](examples=tf.constant([example(row) for row in rows]))
    np.testing.assert_allclose(answer["prediction"], expected[2:], rtol=1e-6)
    for day in ("31/01/2024", "2023-02-29", "2024-04-31", "2024-13-01", "2024-01-01T25:00", "2024-01-01T10:99"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="ISO 8601"):
            signatures["serving_default"](**{**columns, "day": tf.fill([40], day)})
    for day in ("2024-02-29", "2024-12-31T23:59:60+14:00"):
        assert np.isfinite(signatures["serving_default"](**{**columns, "day": tf.fill([40], day)})["prediction"]).all()


def test_the_session_loader_takes_the_columns_exact_names(messy, new_rows, expected):
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], messy.run.paths["model"]).signature_def[
            "serving_default"
        ]
        feeds = {signature.inputs[name].name: values for name, values in serving_inputs(new_rows[0]).items()}
        np.testing.assert_allclose(session.run(signature.outputs["prediction"].name, feeds), expected, rtol=1e-6)


def test_predict_reads_files_and_data_frames(messy, new_rows, expected, tmp_path):
    rowmill_here("predict", messy.run.run_id[:-1], new_rows[1], "-o", tmp_path / "out.csv", "--root", messy.root)
    np.testing.assert_allclose(
        [float(row["prediction"]) for row in read_csv(tmp_path / "out.csv")], expected, rtol=1e-6
    )
    frame = pandas.read_csv(new_rows[1]).iloc[::-1, ::-1]
    found = pipeline.predict(messy.run.run_id, frame, messy.root)
    assert list(found.index) == list(frame.index)
    np.testing.assert_allclose(found["prediction"], expected[::-1], rtol=1e-6)
    assert "has no column 'kind', which the model needs" in refusal(
        pipeline.predict, messy.run, frame.drop(columns="kind")
    )
    assert "No run starts with 'x'" in refusal(pipeline.predict, "x", frame, messy.root)


def test_the_transform_graph_parses_and_transforms_examples_as_in_stock_tfx(messy):
    output = tft.TFTransformOutput(messy.run.paths["transform_graph"])
    records = (
        tf.data.TFRecordDataset(tf.io.gfile.glob(f"{messy.run.paths['examples']}/Split-train/*"))
        .batch(3000)
        .get_single_element()
    )
    transformed = output.transform_features_layer()(tf.io.parse_example(records, output.raw_feature_spec()))
    labelled = np.isfinite(transformed["rowmill_label"][:, 0])
    assert np.isfinite(transformed["numbers"]).all()
    assert transformed["numbers"].numpy()[labelled, 0].mean() == pytest.approx(0, abs=1e-6)


def test_weights_csv_holds_the_same_bits_as_model_keras_which_trains_on(messy):
    model, frame = (
        keras.saving.load_model(messy.run.paths["keras"]),
        pipeline.read_weights(messy.run.run_id, messy.root),
    )
    assert list(frame.columns) == ["layer", "weight", "index", "value"]
    assert frame["value"].to_numpy().tobytes() == b"".join(weights.tobytes() for weights in model.get_weights())
    kernel = frame.query("layer == 'hidden_1' and weight == 'kernel'").set_index("index")["value"]
    assert kernel["3:7"] == model.get_layer("hidden_1").get_weights()[0][3, 7]
    inputs = {name: np.zeros((4, tensor.shape[1]), tensor.dtype) for name, tensor in model.input.items()}
    model.fit(inputs, np.zeros((4, 1)), verbose=0)
    assert int(model.optimizer.iterations.numpy()) == messy.run.training["steps"] + 1


def test_users_text_is_no_formula_in_the_exported_csv(messy):
    steps = read_csv(Path(messy.run.paths["weights"]).with_name("preprocessing.csv"))
    assert {step["value"] for step in steps if step["column"] == "kind"} == {"", "'=1+1", "''x", "a,b", "Köln"}


def test_reading_weights_needs_no_tensorflow(messy):
    script = (
        f"import sys; from rowmill.pipeline import read_weights; print(len(read_weights(root='{messy.root}')), "
        "'tensorflow' in sys.modules)"
    )
    count, imported = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert int(count) > 100 and imported == "False"


def test_a_run_records_its_device_rate_and_bottleneck(messy):
    facts = messy.run.training
    assert facts["device"] == messy.run.device and facts["rows_per_second"] > 0 and facts["input_rows_per_second"] > 0
    assert facts["bottleneck"] == (
        "input" if facts["input_rows_per_second"] < 1.25 * facts["rows_per_second"] else "model"
    )
