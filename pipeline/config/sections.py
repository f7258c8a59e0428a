"""The typed config, put together from the sections that the steps define."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import Field, field_validator

from ...components.evaluator.options import BlessingOptions
from ...components.example_gen.options import SPAN_PATTERN, DataOptions, SplitOptions
from ...components.example_validator.options import ValidationOptions
from ...components.metrics.decisions import DecisionOptions
from ...components.metrics.registry import METRICS_BY_TASK, Direction, base_name
from ...components.pusher.options import ExportOptions
from ...components.system.errors import ConfigError
from ...components.system.options import Options
from ...components.tables.names import normalize
from ...components.trainer.options import ModelOptions, TrainOptions, check_sections
from ...components.transform.options import TransformOptions
from ...components.workers.options import BeamOptions
from .kubeflow import KubeflowOptions
from .metadata import MetadataOptions

Section = TypeVar("Section", bound=Options)
_NAME_PATTERN = r"\w[\w.-]{0,62}"
_MAX_DEFAULT_NAME_BYTES = 60  # A longer default name is cut and ends in a hash, so that it matches `_NAME_PATTERN`.
_KEPT_NAME_BYTES = 50
_NAME_HASH_DIGITS = 8


class EvaluateOptions(DecisionOptions, BlessingOptions, ValidationOptions):
    """Three steps share the section, and each is cached on its own part."""

    def part(self, kind: type[Section]) -> Section:
        """The keys that belong to `kind`, which is one of the three base classes."""
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))


class GraphOptions(Options):
    extend: str | None = Field(
        None, description="Your function that adds TFX components, as `file.py:function` or `package.module:function`."
    )


class Config(Options):
    version: Literal[1] = Field(1, description="The version of this format.")
    name: str | None = Field(
        None,
        pattern=f"^{_NAME_PATTERN}$",
        description="Runs are compared only with earlier ones of this name. Default: the data's name and the label.",
    )
    data: DataOptions = DataOptions()
    split: SplitOptions = SplitOptions()
    features: TransformOptions = TransformOptions()
    model: ModelOptions = ModelOptions()
    train: TrainOptions = TrainOptions()
    evaluate: EvaluateOptions = EvaluateOptions()
    export: ExportOptions = ExportOptions()
    graph: GraphOptions = GraphOptions()
    beam: BeamOptions = BeamOptions()
    metadata: MetadataOptions = MetadataOptions()
    kubeflow: KubeflowOptions = KubeflowOptions()

    @field_validator("name", mode="wrap")
    @classmethod
    def _any_default_name(cls, given: Any, check: Callable[[Any], Any]) -> Any:
        """Python counts signs such as ² as letters when it makes the default name, and pydantic's pattern does not."""
        if isinstance(given, str) and re.fullmatch(_NAME_PATTERN, given):
            return given
        return check(given)

    @property
    def resolved_name(self) -> str:
        """`name`, or else its default. It names the pipeline in ML Metadata, and the runs' folder in the root."""
        if self.name:
            return self.name
        name = f"{self._data_name()}-{'-'.join(self.data.labels)}"
        name = re.sub(r"[^\w-]+", "_", name).strip("_-") or "data"
        encoded = name.encode()
        if len(encoded) <= _MAX_DEFAULT_NAME_BYTES:
            return name
        start = encoded[:_KEPT_NAME_BYTES].decode(errors="ignore")
        return start + hashlib.sha256(encoded).hexdigest()[:_NAME_HASH_DIGITS]

    def _data_name(self) -> str:
        """The last part of the data's path that has no wildcard and no span pattern, without its suffixes."""
        path = self.data.path or self.data.query_name or self.split.files.get("train") or "data"
        varying = r"[*?]"
        if self.data.window:
            varying += f"|{SPAN_PATTERN.pattern}"
        for part in reversed(path.rstrip("/").split("/")):
            if not re.search(varying, part):
                return part.split(".")[0]
        return "data"

    @property
    def stated(self) -> dict[str, Any]:
        """The keys that differ from their defaults, as JSON data that `load_config` takes."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def value_of(self, key: str) -> Any:
        """The value of a key of the form `section.key`."""
        section, name = key.split(".")
        return getattr(getattr(self, section), name)

    def check_runnable(self) -> None:
        """Raises `ConfigError` if there is no label, or if keys of different sections contradict each other."""
        if self.data.label is None:
            raise ConfigError("Say which column to predict, with --label COLUMN or data.label.")
        check_sections(self.model, self.train)
        if self.train.use_eval and self.evaluate.split == "eval":
            raise ConfigError("evaluate.split is eval, and train.use_eval has the model learn from it. Remove one.")
        self._check_regression_keys()
        # Calibration would take class weights out again, so the ensemble trains with them only if that is off.
        trains_weighted = self.train.class_weights and self.model.calibrate is False
        has_custom_loss = (self.train.loss and not self.train.tweedie_power) or trains_weighted
        allows_trees = self.model.kind == "ensemble" and len(self.data.labels) <= 1 and not has_custom_loss
        if self.model.trees and not allows_trees:
            raise ConfigError(
                "model.trees needs the default model and one label. It goes with no Keras loss or function in "
                "train.loss, and with train.class_weights only if the model is calibrated. Remove it."
            )
        if not self.train.metrics:  # Their names take Keras to find.
            self.check_metrics({})

    def _check_regression_keys(self) -> None:
        model = self.model
        if (self.tweedie_power or model.quantiles) and (model.classes or model.task == "classification"):
            raise ConfigError(
                "model.offset, model.quantiles and the losses poisson, gamma and tweedie are for a regression. "
                "Remove them, or model.task and model.classes."
            )
        if model.offset and not self.tweedie_power:
            raise ConfigError("model.offset needs a log link. Set train.loss to poisson, gamma or tweedie.")
        if model.quantiles and len(self.data.labels) > 1:
            raise ConfigError("model.quantiles are of one label, and data.label has several. Train a model for each.")
        asked = [*self.evaluate.thresholds, self.evaluate.metric or "", self.train.monitor]
        names = {base_name(metric) for metric in asked}
        if "deviance" in names and not self.tweedie_power:
            raise ConfigError("The metric deviance comes with train.loss: poisson, gamma or tweedie. Set one of them.")
        if "coverage" in names and not model.quantiles:
            raise ConfigError("The metric coverage comes with model.quantiles. Set them, as in [0.1, 0.9].")
        if "coverage" in (self.evaluate.metric, self.train.monitor):
            raise ConfigError("A higher coverage is no better model. Give it a min and a max in evaluate.thresholds.")

    @property
    def tweedie_power(self) -> float | None:
        """That of the loss, if it has a log link. With an offset the default loss is Poisson's."""
        if self.model.offset and not self.train.loss:
            return 1.0
        return self.train.tweedie_power

    @property
    def task_for_training(self) -> Literal["regression", "classification"] | None:
        """`model.task`, or the one that other keys imply."""
        if self.tweedie_power or self.model.quantiles:
            return "regression"
        return self.model.task

    def check_metrics(self, added: Mapping[str, Direction | None]) -> None:
        """Refuses a metric in `evaluate` that no run of this config can have, whatever its data.

        `added` has the directions of `train.metrics`, by name.
        """
        # A metric such as `mae/price` names a label as the data does, and data.label may differ in letter case.
        metrics = [*self.evaluate.thresholds, self.evaluate.metric or ""]
        labels_in_metrics = [metric.partition("/")[2] for metric in metrics]
        labels = []
        for label in self.data.labels:
            labels.append(label)
            labels += [name for name in labels_in_metrics if normalize(name) == normalize(label)]
        self.evaluate.check_metrics(dict.fromkeys(labels, self._possible_tasks()), added)

    def _possible_tasks(self) -> list[Any]:
        if self.model.classes or self.model.task == "classification":
            return [task for task in METRICS_BY_TASK if task != "regression"]
        if self.task_for_training == "regression":
            return ["regression"]
        return list(METRICS_BY_TASK)

    @property
    def features_for_training(self) -> TransformOptions:
        """`features`, with what other sections imply.

        The column of `evaluate.baseline` is no input unless `features.columns` names it. A linear model's numbers are
        only standardized unless the config says otherwise, so that its coefficients are of the columns as they are.
        """
        features = self.features
        forecast = self.evaluate.baseline
        if forecast and normalize(forecast) not in map(normalize, features.columns):
            features = features.model_copy(update={"exclude": [*features.exclude, forecast]})
        if self.model.kind == "linear" and features.numbers is None:
            features = features.model_copy(update={"numbers": "z_score"})
        return features

    @property
    def eval_is_free(self) -> bool:
        """Whether the model may learn from the eval rows. The gates need them in a window, or if they check them."""
        return self.model.kind == "ensemble" and not self.data.window and self.evaluate.split != "eval"

    @property
    def data_for_training(self) -> DataOptions:
        """`data` as a run reads it: long runs of numbered columns are packed unless `data.pack` says otherwise.

        It lacks `max_age`, which the runner checks, so that no cache key has it.
        """
        data = self.data.model_copy(update={"max_age": None})
        if data.pack is None:
            return data.model_copy(update={"pack": "auto"})
        return data
