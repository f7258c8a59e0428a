"""The typed config. Checking it imports neither TensorFlow nor TFX, and opens no data."""

import hashlib
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from ..components.errors import ConfigError, nearest
from ..components.evaluator.options import BlessingOptions
from ..components.example_gen.options import DataOptions, SplitOptions
from ..components.example_validator.options import ValidationOptions
from ..components.options import BeamOptions, Options
from ..components.pusher.options import ExportOptions
from ..components.trainer.options import ModelOptions, TrainOptions
from ..components.trainer.search import check_search
from ..components.transform.options import TransformOptions
from .kubeflow.options import KubeflowOptions
from .store_options import MetadataOptions

STEPS = (
    "ExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "ExampleValidator",
    "Transform",
    "Tuner",
    "Trainer",
    "WeightsExporter",
    "Evaluator",
    "Pusher",
)


class EvaluateOptions(BlessingOptions, ValidationOptions):
    """Two steps share the section, and each is cached on its own part."""

    @property
    def validation(self) -> dict[str, Any]:
        return self.model_dump(include=set(ValidationOptions.model_fields))

    @property
    def blessing(self) -> dict[str, Any]:
        return self.model_dump(include=set(BlessingOptions.model_fields))


class Config(Options):
    version: Literal[1] = Field(1, description="The version of this format.")
    name: str | None = Field(
        None,
        pattern=r"^\w[\w.-]{0,62}$",
        description="Whose history a run joins. Default: the data's name and the label.",
    )
    data: DataOptions = DataOptions()
    split: SplitOptions = SplitOptions()
    features: TransformOptions = TransformOptions()
    model: ModelOptions = ModelOptions()
    train: TrainOptions = TrainOptions()
    evaluate: EvaluateOptions = EvaluateOptions()
    export: ExportOptions = ExportOptions()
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
        parts = (self.data.path or self.split.files.get("train") or "data").rstrip("/").split("/")
        stem = next((part for part in reversed(parts) if not re.search(r"[*?]", part)), "data").split(".")[0]
        name = re.sub(r"[^\w-]+", "_", f"{stem}-{'-'.join(self.data.labels)}").strip("_-") or "data"
        return (
            name
            if len(name.encode()) <= 60
            else name.encode()[:50].decode(errors="ignore") + hashlib.sha256(name.encode()).hexdigest()[:8]
        )

    def check_runnable(self) -> None:
        if self.data.label is None:
            raise ConfigError("Say which column to predict, with --label COLUMN or data.label.")
        check_search(self.model, self.train)

    @property
    def features_for_training(self) -> TransformOptions:
        """A linear model's coefficients are of the columns as they are, unless the config asks for `auto`."""
        is_plain = self.model.kind == "linear" and self.features.numbers is None
        return self.features.model_copy(update={"numbers": "z_score"}) if is_plain else self.features

    @property
    def data_for_training(self) -> DataOptions:
        """A run packs long numbered runs of columns unless told not to."""
        return self.data.model_copy(update={"pack": "auto"}) if self.data.pack is None else self.data


def check_config(document: Mapping[str, Any], origin: str = "") -> Config:
    try:
        return Config.model_validate(document)
    except ValidationError as invalid:
        # A value that fits no member of a union has an error for each, and the deepest is the most telling.
        errors = invalid.errors()
        error = max(
            (error for error in errors if error["loc"][:2] == errors[0]["loc"][:2]), key=lambda error: len(error["loc"])
        )
        raise ConfigError((f"{origin}: " if origin else "") + _explain(error)) from None


def _explain(error: Any) -> str:
    keys, model = _follow(error["loc"])
    key = ".".join(keys) or "the config"
    if error["type"] == "extra_forbidden":
        valid = [".".join([*keys[:-1], name]) for name in model.model_fields]
        elsewhere = [name for name, _ in config_keys() if name.endswith(f".{keys[-1]}") and "<" not in name]
        return f"{key} is not a config key. Did you mean {elsewhere[0] if elsewhere else nearest(key, valid)}?"
    if error["type"] == "value_error":
        return f"{key}: {error['ctx']['error']}."
    if key.startswith("beam.args"):  # Its value may hold a password.
        return "beam.args should be a list of texts, such as [--runner=PortableRunner]."
    if error["type"] == "missing":
        return f"{key} is not set. Add it."
    if error["type"] in ("model_type", "dict_type"):
        return f"{key} should hold keys and their values, and holds {error['input']!r}."
    if error["type"] == "string_pattern_mismatch":
        return f"{key} should be up to 63 letters, digits, points and dashes, and is {error['input']!r}."
    return f"{key} {error['msg'].removeprefix('Input ').removeprefix('Value ')}, and is {error['input']!r}."


def _section_in(annotation: Any) -> tuple[Any, bool]:
    """The section that a field holds, if any, and whether it holds one for each of the user's names."""
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, Options):
        return annotation, False
    for member in typing.get_args(annotation):
        if (found := _section_in(member))[0]:
            return found[0], found[1] or typing.get_origin(annotation) is dict
    return None, False


def _follow(location: tuple[Any, ...]) -> tuple[list[str], Any]:
    """The keys in an error's location, without pydantic's names for members of unions, and the last key's section."""
    keys: list[str] = []
    owner: Any = Config
    section: Any = Config
    takes_name = False
    for part in map(str, location):
        if re.match(r"(dict|literal|list|function-\w+)\[|\[key\]$|constrained-\w+$", part) or (
            section is None and part in ("bool", "int", "float", "str")
        ):
            continue
        keys.append(part)
        if takes_name or section is None:
            takes_name = False
            continue
        owner = section
        section, takes_name = (
            _section_in(section.model_fields[part].annotation) if part in section.model_fields else (None, False)
        )
    return keys, owner


def config_keys(section: Any = Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every key with its pydantic field, such as `data.columns.<name>.type`."""
    for name, field in section.model_fields.items():
        inner, by_name = _section_in(field.annotation)
        if inner is None or by_name:
            yield prefix + name, field
        if inner:
            yield from config_keys(inner, f"{prefix}{name}.{'<name>.' if by_name else ''}")


def step_named(name: str) -> str:
    """The step that `name` means, in any letter case, with or without underscores."""
    for step in STEPS:
        if step.lower() == re.sub(r"[_-]", "", name).lower():
            return step
    raise ConfigError(
        f"There is no step {name!r}. Did you mean {nearest(name, STEPS)}? The steps are {', '.join(STEPS)}."
    )
