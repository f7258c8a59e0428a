"""Rowmill's components mix with stock ones, under a stock runner."""

import json
import shutil

import pytest
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
from tfx import v1 as tfx

from rowmill import components, pipeline
from support import PENGUINS, read_csv, read_records, write_rows
from support import examples as examples_of

BEAM_ARGS = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def run_stock(root, steps):
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("mixed", str(root), store, steps, beam_pipeline_args=BEAM_ARGS)
    )


def one(root, pattern):
    (path,) = root.glob(pattern)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("compression", [pytest.param("none", marks=pytest.mark.ci), "gzip"])
def test_stock_components_accept_our_artifacts(tmp_path, compression):
    example_gen = components.ExampleGen({"path": str(PENGUINS), "shards": 2, "compression": compression})
    examples = example_gen.outputs["examples"]
    statistics = tfx.components.StatisticsGen(examples)
    schema = tfx.components.SchemaGen(statistics.outputs["statistics"])
    theirs = tfx.components.Transform(
        examples, schema.outputs["schema"], preprocessing_fn="stock_module.preprocessing_fn"
    ).with_id("Theirs")
    ours = components.Transform(examples, schema.outputs["schema"], "species", features={"per_row": True})
    trainer = tfx.components.Trainer(
        examples=ours.outputs["transformed_examples"],
        transform_graph=ours.outputs["transform_graph"],
        run_fn="stock_module.run_fn",
    )
    run_stock(
        tmp_path,
        [example_gen, statistics, schema, theirs, ours, trainer, components.WeightsExporter(trainer.outputs["model"])],
    )

    count = len(read_records(tmp_path.glob("ExampleGen/examples/*/Split-train/*")))
    assert (
        tfdv.load_stats_binary(str(one(tmp_path, "StatisticsGen/statistics/*/Split-train/*.pb")))
        .datasets[0]
        .num_examples
        == count
    )
    seen = json.loads(one(tmp_path, "Trainer/model_run/*/seen.json").read_text())
    assert seen["rows"] == count and seen["accuracy"] > 0.9
    assert {row["layer"] for row in read_csv(one(tmp_path, "WeightsExporter/weights/*/weights.csv"))} == {"classes"}

    # tensorflow-transform's own analyzer finds the same mean and scale as Rowmill's.
    numbers = json.loads(one(tmp_path, "Transform/transform_graph/*/preprocessing.json").read_text())["numbers"]
    at = [number["feature"] for number in numbers].index("year")
    by_theirs = [row["year"] for row in read_records(tmp_path.glob("Theirs/transformed_examples/*/Split-train/*"))]
    by_ours = [
        row["numbers"][at] for row in read_records(tmp_path.glob("Transform/transformed_examples/*/Split-train/*"))
    ]
    assert sorted(by_ours) == pytest.approx(sorted(by_theirs), abs=1e-3)


@pytest.mark.slow
def test_stock_bulk_inferrer_and_evaluator_take_a_classifier_of_text_classes(tmp_path):
    examples = (example_gen := components.ExampleGen({"path": str(PENGUINS)})).outputs["examples"]
    statistics = components.StatisticsGen(examples)
    schema = components.SchemaGen(statistics.outputs["statistics"])
    transform = components.Transform(examples, schema.outputs["schema"], "species")
    trainer = components.Trainer(transform.outputs["blocks"], transform.outputs["transform_graph"], train={"epochs": 5})
    given = {"examples": examples, "model": trainer.outputs["model"]}
    exec(next(code for code in examples_of("docs/extending.md", "python") if "BulkInferrer" in code), given)
    run_stock(tmp_path, [example_gen, statistics, schema, transform, trainer, given["inferrer"], given["evaluator"]])
    rows = read_records(tmp_path.glob("BulkInferrer/output_examples/*/Split-test/*"))
    accuracy = sum(row["predicted"] == row["species"] for row in rows) / len(rows)
    own = json.loads(one(tmp_path, "Trainer/model_run/*/training.json").read_text())["metrics"]["test"]
    assert len(rows) == 35 and accuracy == pytest.approx(own["accuracy"])
    found = tfma.load_eval_result(str(one(tmp_path, "Evaluator/evaluation/*"))).get_metrics_for_slice()
    assert found["sparse_categorical_accuracy"]["doubleValue"] == pytest.approx(accuracy)


def test_our_components_accept_stock_examples(tmp_path):
    (tmp_path / "in").mkdir()
    write_rows(
        tmp_path / "in" / "rows.csv", [["x", "kind", "y"], *([at or "", "ab"[at % 2], at % 2] for at in range(90))]
    )
    example_gen = tfx.components.CsvExampleGen(input_base=str(tmp_path / "in"))
    statistics = components.StatisticsGen(example_gen.outputs["examples"])
    schema = components.SchemaGen(statistics.outputs["statistics"])
    transform = components.Transform(example_gen.outputs["examples"], schema.outputs["schema"], "y")
    run_stock(tmp_path, [example_gen, statistics, schema, transform])
    splits = json.loads(one(tmp_path, "Transform/blocks/*/blocks.json").read_text())["splits"]
    assert sum(shard["rows"] for split in splits.values() for shard in split["shards"]) == 90


def test_the_graph_is_built_without_the_data_and_runs_on_a_stock_runner(tmp_path):
    config = pipeline.load_config({"name": "p", "data": {"path": tmp_path / "later.csv", "label": "species"}})
    graph = pipeline.create_pipeline(config, tmp_path, until="SchemaGen")
    assert isinstance(graph, tfx.dsl.Pipeline)
    shutil.copy(PENGUINS, tmp_path / "later.csv")
    tfx.orchestration.LocalDagRunner().run(graph)
    assert 'name: "bill_length_mm"' in one(tmp_path, "p/SchemaGen/schema/*/schema.pbtxt").read_text()
