"""Runs stock TensorFlow Model Analysis on an exported model."""

import os
from collections.abc import Sequence

import apache_beam as beam
import tensorflow_model_analysis as tfma
from tensorflow_model_analysis.proto import config_pb2  # The later TFMA does not export these at its top.
from tfx_bsl.tfxio import tf_example_record

from ..formats.examples import ExamplesMetadata
from ..formats.preprocessing import FittedLabel, Preprocessing
from ..inference.signatures import EXAMPLES_SIGNATURE, LABELS_SIGNATURE, output_name
from ..storage import staging
from ..storage.links import glob_free_path
from ..workers.tasks import Workers
from .checks import check_compression


def eval_config(label: FittedLabel, labels: Sequence[FittedLabel], slices: Sequence[str]) -> config_pb2.EvalConfig:
    """TFMA's config for one of the model's `labels`, overall and for each value of the `slices` columns."""

    def spec(*names: str, **options: object) -> config_pb2.MetricsSpec:
        weighted = config_pb2.ExampleWeightOptions(weighted=True)
        return config_pb2.MetricsSpec(
            metrics=[config_pb2.MetricConfig(class_name=name) for name in names], example_weights=weighted, **options
        )

    if label.classes:
        prediction = "probabilities"
        specs = [spec("ExampleCount", "SparseCategoricalAccuracy", "SparseCategoricalCrossentropy")]
        if label.task == "binary":
            specs.append(spec("AUC", binarize=config_pb2.BinarizationOptions(class_ids={"values": [1]})))
    else:
        prediction = "prediction"
        specs = [spec("ExampleCount", "RootMeanSquaredError", "MeanAbsoluteError")]
    model = config_pb2.ModelSpec(
        model_type=tfma.TF_GENERIC,
        signature_name=EXAMPLES_SIGNATURE,
        preprocessing_function_names=[LABELS_SIGNATURE],
        label_key=output_name("tfma_label", label, labels),
        example_weight_key="tfma_weight",
        prediction_key=output_name(prediction, label, labels),
    )
    slicing = [config_pb2.SlicingSpec(), *(config_pb2.SlicingSpec(feature_keys=[name]) for name in slices)]
    return config_pb2.EvalConfig(model_specs=[model], slicing_specs=slicing, metrics_specs=specs)


def analyse(examples: str, split: str, model: str, slices: Sequence[str], folder: str, workers: Workers) -> None:
    """Writes what `tfma.load_eval_result` reads to `folder`, or for several labels to its folders 1, 2, …"""
    with staging.for_reading(model) as readable, staging.for_writing(folder) as writable:
        _analyse(glob_free_path(examples), split, readable, slices, writable, workers)


def _analyse(examples: str, split: str, model: str, slices: Sequence[str], folder: str, workers: Workers) -> None:
    table = ExamplesMetadata.load_or_infer(examples)
    labels = Preprocessing.load(os.path.join(model, "assets.extra")).labels
    check_compression(table.compression)
    paths = [os.path.join(examples, shard.path) for shard in table.splits[split].shards if shard.rows]
    records = tf_example_record.TFExampleBeamRecord(
        "inmem", ["rowmill"], raw_record_column_name=tfma.ARROW_INPUT_COLUMN
    )
    for number, label in enumerate(labels, 1):
        config = eval_config(label, labels, slices)
        shared = tfma.default_eval_shared_model(model, eval_config=config, tags=["serve"])
        output = folder
        if len(labels) > 1:
            output = os.path.join(folder, str(number))
        with beam.Pipeline(argv=workers.pipeline_arguments(1)) as pipeline:
            _ = (
                pipeline
                | "ListShards" >> beam.Create(paths)
                | "Read" >> beam.io.tfrecordio.ReadAllFromTFRecord()
                | "Batch" >> records.BeamSource()
                | "Analyse" >> tfma.ExtractEvaluateAndWriteResults(shared, config, output_path=output)
            )
