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
from ...components.metrics.headline import METRICS_BY_TASK
from ...components.metrics.registry import Direction
from ...components.pusher.options import ExportOptions
from ...components.system.errors import ConfigError
from ...components.system.options import Options
from ...components.tables.names import normalize
from ...components.trainer.options import ModelOptions, TrainOptions, check_search
from ...components.transform.options import TransformOptions
from ...components.workers.options import BeamOptions
from .dotted_keys import Settings
from .kubeflow import KubeflowOptions
from .metadata import MetadataOptions

Section = TypeVar("Section", bound=Options)


class EvaluateOptions(DecisionOptions, BlessingOptions, ValidationOptions):
    """Three steps share the section, and each is cached on its own part."""

    def part(self, kind: type[Section]) -> Section:
        return kind.model_validate(self.model_dump(include=set(kind.model_fields)))


class GraphOptions(Options):
    extend: str | None = Field(
        None, description="Your function that adds TFX components, as `file.py:function` or `package.module:function`."
    )


class Config(Options):
    version: Literal[1] = Field(1, description="The version of this format.")
    name: str | None = Field(
        None,
        pattern=r"^\w[\w.-]{0,62}$",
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
        return given if isinstance(given, str) and re.fullmatch(r"\w[\w.-]{0,62}", given) else check(given)

    @property
    def history(self) -> str:
        """The name of the pipeline in ML Metadata, and of its folder in the root."""
        if self.name:
            return self.name
        parts = (
            (self.data.path or self.data.query_name or self.split.files.get("train") or "data").rstrip("/").split("/")
        )
        varying = rf"[*?]|{SPAN_PATTERN.pattern}" if self.data.window else r"[*?]"
        stem = next((part for part in reversed(parts) if not re.search(varying, part)), "data").split(".")[0]
        name = re.sub(r"[^\w-]+", "_", f"{stem}-{'-'.join(self.data.labels)}").strip("_-") or "data"
        if len(whole := name.encode()) <= 60:
            return name
        return whole[:50].decode(errors="ignore") + hashlib.sha256(whole).hexdigest()[:8]

    @property
    def stated(self) -> Settings:
        """The keys that differ from their defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def check_runnable(self) -> None:
        if self.data.label is None:
            raise ConfigError("Say which column to predict, with --label COLUMN or data.label.")
        check_search(self.model, self.train)
        if self.train.use_eval and self.evaluate.split == "eval":
            raise ConfigError("evaluate.split is eval, and train.use_eval has the model learn from it. Remove one.")
        if self.model.trees and (
            self.model.kind != "ensemble" or self.data.labels[1:] or self.train.loss or self.train.class_weights
        ):
            raise ConfigError(
                "model.trees needs the default model, one label, and no train.loss or train.class_weights. Remove it."
            )
        if not self.train.metrics:  # Their names take Keras to find.
            self.check_metrics({})

    def check_metrics(self, added: Mapping[str, Direction | None]) -> None:
        """As far as can be told without the data. `added` has the directions of `train.metrics`, by name."""
        task = "classification" if self.model.classes else self.model.task
        tasks = [one for one in METRICS_BY_TASK if not task or (one == "regression") == (task == "regression")]
        # A metric names a label as the data does, and data.label may differ from that in letter case.
        spelled = [metric.partition("/")[2] for metric in (*self.evaluate.thresholds, self.evaluate.metric or "")]
        labels = [
            label for given in self.data.labels for label in (given, *spelled) if normalize(label) == normalize(given)
        ]
        self.evaluate.check_metrics(dict.fromkeys(labels, tasks), added)

    @property
    def features_for_training(self) -> TransformOptions:
        """A linear model's coefficients are of the columns as they are, unless the config asks for `auto`."""
        features, forecast = self.features, self.evaluate.baseline
        if forecast and normalize(forecast) not in map(normalize, features.columns):
            features = features.model_copy(update={"exclude": [*features.exclude, forecast]})
        is_plain = self.model.kind == "linear" and features.numbers is None
        return features.model_copy(update={"numbers": "z_score"}) if is_plain else features

    @property
    def eval_is_free(self) -> bool:
        """Whether the model may learn from the eval rows. The gates need them in a window, or if they judge by them."""
        return self.model.kind == "ensemble" and not self.data.window and self.evaluate.split != "eval"

    @property
    def data_for_training(self) -> DataOptions:
        """A run packs long numbered runs of columns unless told not to."""
        return self.data.model_copy(update={"pack": "auto"}) if self.data.pack is None else self.data
