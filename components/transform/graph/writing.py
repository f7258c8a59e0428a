"""Builds the `TransformGraph` artifact with tensorflow-transform."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio import tf_example_record

from ...formats.preprocessing import OPERATIONS_FILE, Preprocessing
from ...formats.schema import FEATURE_TYPES, SCHEMA_FILE, read_schema, write_schema
from ...inference.graph_hash import hash_operations
from ...preprocessing.transform_graph import REMAINDERS, integer_inputs
from ...records.reading import read_rows
from ...records.rows import Slots
from ...storage import files, staging
from ...storage.scratch import scratch_folder
from ...system.errors import ConfigError, DataError
from ...system.private.tft_parts import save_graph
from ...workers.tasks import Workers
from ..options import TransformOptions, user_function
from . import builtin, custom


def write_graph(
    fitted: Preprocessing,
    options: TransformOptions,
    schema_folder: str,
    train_paths: Sequence[str],
    folder: str,
    workers: Workers,
) -> Preprocessing:
    """Saves the graph and `fitted` in `folder`, and returns `fitted` as saved.

    The analyzers of a user's function run over the shards in `train_paths`, and its outputs become the model's inputs.
    """
    schema = _raw_schema(schema_folder, fitted)
    function = user_function(options)
    source = tf_example_record.TFExampleBeamRecord("inmem", ["rowmill"], schema=schema)
    type_specs = source.TensorAdapter().TypeSpecs()
    with staging.for_writing(folder) as local:
        if function:
            preprocess = functools.partial(custom.preprocess, function, fitted)
            _analyze(preprocess, source, Slots(fitted.features), train_paths, local, workers)
            with_outputs = custom.with_outputs(fitted, tft.TFTransformOutput(local).transformed_metadata.schema)
            # The graph still takes every feature, as the function may name one that it drops. Those count as missing.
            fitted = with_outputs.with_only_inputs(tft.get_transform_input_columns(preprocess, type_specs))
            if not fitted.inputs:
                raise ConfigError(
                    f"{function.key} returns nothing that depends on a column. Return the model's inputs."
                )
        else:
            save_graph(functools.partial(builtin.preprocess, fitted), type_specs, local)
    write_schema(schema, os.path.join(folder, "metadata", SCHEMA_FILE))
    # It stands for the graph in the artifact's content hash: two graphs may agree on all the rows, and not in serving.
    digest = hash_operations(os.path.join(folder, "transform_fn"), local, captured=True)
    files.write(os.path.join(folder, OPERATIONS_FILE), f"{digest}\n".encode())
    fitted.save(folder)
    return fitted


def _analyze(
    preprocess: Callable[[Any], Any], source: Any, slots: Slots, paths: Sequence[str], folder: str, workers: Workers
) -> None:
    """Runs the analyzers in `preprocess` over the shards in `paths`, and writes its graph to the local `folder`."""
    names = source.ArrowSchema().names
    fixed_length = {
        name for name, spec in source.TensorAdapter().TypeSpecs().items() if isinstance(spec, tf.TensorSpec)
    }
    # The analyzers merge in the order of arrival, which only a single worker makes the same in every run.
    with (
        scratch_folder(folder) as scratch,
        beam.Pipeline(argv=workers.pipeline_arguments(1)) as pipeline,
        tft_beam.Context(temp_dir=scratch),
    ):
        shards = pipeline | "ListShards" >> beam.Create(paths, reshuffle=False).with_output_types(str)
        batches = shards | "ReadBatches" >> beam.FlatMap(_record_batches, slots, names, fixed_length)
        graph = (batches, source.TensorAdapterConfig()) | "Analyze" >> tft_beam.AnalyzeDataset(preprocess)
        _ = graph | "WriteGraph" >> tft_beam.WriteTransformFn(folder)


def _record_batches(path: str, slots: Slots, names: list[str], fixed_length: set[str]) -> Iterator[pa.RecordBatch]:
    """A shard's rows in the Arrow layout that tensorflow-transform takes."""
    for rows in read_rows(path, slots):
        yield pa.RecordBatch.from_arrays([rows.lists(slots, name, name in fixed_length) for name in names], names)


def _raw_schema(schema_folder: str, fitted: Preprocessing) -> Any:
    """The schema of the graph's inputs: the features that training reads, without their domains."""
    (path,) = files.walk(schema_folder)
    declared = {feature.name: feature for feature in read_schema(path).feature}
    schema = schema_pb2.Schema()
    for feature in fitted.features:
        if feature.name not in declared:
            raise DataError(f"{path} has no feature {feature.name!r}. Add it, or list it in features.exclude.")
        entry = schema.feature.add()
        entry.CopyFrom(declared[feature.name])
        entry.ClearField("domain_info")
        entry.ClearField("lifecycle_stage")  # TFDV retires a feature that one split lacks, and TFT would then drop it.
        entry.type = FEATURE_TYPES[feature.kind]
        if fitted.is_stored_list(feature):
            entry.ClearField("shape_type")
    if integer_inputs(fitted):
        schema.feature.add(name=REMAINDERS, type=schema_pb2.FLOAT)
    return schema
