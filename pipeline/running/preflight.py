"""Refuses a wrong setting as soon as it can be known, and not when the step that reads it finally runs.

The config alone is checked before ExampleGen, the columns' names once it has read the header, their values after
StatisticsGen, and what depends on the task after Transform. Steps that this run will not reach are not asked.
"""

import ast
import contextlib
import re
from collections.abc import Collection, Iterator

from ...components.executors.user_code import UserFunction
from ...components.formats.examples import ExamplesMetadata
from ...components.formats.preprocessing import Preprocessing
from ...components.metrics.registry import Direction
from ...components.storage import files
from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.tables import names
from ...components.transform.options import user_function
from ..config.sections import Config
from ..config.steps import STEPS
from ..store.record import Run


@contextlib.contextmanager
def checking_step(step: str, config: Config, run: Run, steps: Collection[str]) -> Iterator[None]:
    """Wraps the launch of `step`, in a run of `steps`, with the checks that have become possible by then."""

    def check_header(event: events.Event) -> None:
        if isinstance(event, events.ColumnsFound):
            check_columns(config, event.names, steps)

    if step == "ExampleGen":
        check_settings(config, steps)
    elif step == "StatisticsGen":  # ExampleGen may have been cached, or have read records, which have no header.
        examples = ExamplesMetadata.load(run.paths["examples"])
        check_columns(config, [feature.name for feature in examples.features], steps)
    elif step == "SchemaGen" and "Evaluator" in steps:
        _check_weight_and_slices(config, run)
    elif step in ("Tuner", "Trainer") and "Evaluator" in steps:
        _check_against_labels(config, run)
    with events.listening(check_header):
        yield


def check_columns(config: Config, columns: Collection[str], steps: Collection[str] = STEPS) -> None:
    """Raises `ConfigError` if a key that one of `steps` reads names a column that is not among `columns`."""
    keys = []
    if "Transform" in steps:
        keys += ["train.sample_weight", "model.offset", "features.include"]
        names.check_absent(config.features.exclude, columns, config.data.labels, "features.exclude")
        if not config.train.start_from:  # Its preprocessing may take the place of these.
            keys.append("features.columns")
    if "Evaluator" in steps:
        keys += ["evaluate.slices", "evaluate.key", "evaluate.baseline", "evaluate.weight"]
    for key in keys:
        named = config.value_of(key) or ()
        if isinstance(named, str):
            named = [named]
        for name in named:
            names.require(name, columns, key)


def check_settings(config: Config, steps: Collection[str]) -> None:
    """The checks that need no data."""
    from ...components.evaluator.checks import check_compression
    from ...components.example_validator.checks import read_pinned_schema

    if "ExampleValidator" in steps and config.evaluate.pinned_schema:
        read_pinned_schema(config.evaluate.pinned_schema)
    functions = [
        ("Transform", user_function(config.features)),
        ("Trainer", config.model.user_function),
        ("Trainer", config.train.user_function),
        ("Trainer", config.train.loss_function),
    ]
    for step, function in functions:
        if function and step in steps:
            _check_function(function)
    added_metrics = {}
    if "Trainer" in steps or "Tuner" in steps:
        added_metrics = _keras_metrics(config)
    if "Evaluator" in steps:
        config.check_metrics(added_metrics)
        if config.evaluate.tfma:
            check_compression(config.data.compression)


def _check_weight_and_slices(config: Config, run: Run) -> None:
    """The Evaluator's checks that need the columns' types and statistics."""
    from ...components.evaluator.checks import check_slices, check_weight

    examples = ExamplesMetadata.load(run.paths["examples"])
    check_weight(config.evaluate.weight, {feature.name: feature for feature in examples.features})
    if config.evaluate.slices:
        check_slices(config.evaluate.slices, examples, config.data.labels, run.paths["statistics"])


def _check_against_labels(config: Config, run: Run) -> None:
    """The Evaluator's checks that need each label's task, which Transform has chosen."""
    from ...components.evaluator.checks import check_forecast

    labels = Preprocessing.load(run.paths["transform_graph"]).labels
    if config.evaluate.baseline:
        examples = ExamplesMetadata.load(run.paths["examples"])
        check_forecast(config.evaluate.baseline, {feature.name: feature for feature in examples.features}, labels)
    config.evaluate.check_metrics({label.feature.name: [label.task] for label in labels}, _keras_metrics(config))


def _keras_metrics(config: Config) -> dict[str, Direction | None]:
    """The directions of `train.metrics`, by name. It checks every Keras name in the config, and loads Keras if any."""
    train = config.train
    if not any((config.model.layers, train.loss, train.optimizer, train.schedule, train.metrics, train.tuner.search)):
        return {}
    from ...components.trainer.checks import check_keras_names

    return check_keras_names(config.model, train)


def _check_function(function: UserFunction) -> None:
    """Refuses a file that does not parse, or that cannot define the function.

    The file is not run: that may choose the devices or draw random numbers, and its imports may be another pod's.
    """
    if not function.path.endswith(".py"):
        return
    try:
        source = ast.unparse(ast.parse(files.read(function.path), function.path))
    except (SyntaxError, ValueError) as error:
        raise function.as_config_error(error) from None
    may_define_it = re.search(rf"\b{re.escape(function.name)}\b|import \*|globals\(|__getattr__", source)
    if not may_define_it:
        raise ConfigError(f"{function.key}: {function.path} has no function {function.name}. Name it after a colon.")
