"""The `model` and `train` sections of the config."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, ValidationError, field_validator, model_validator

from ..executors.user_code import UserFunction
from ..system.errors import ConfigError
from ..system.options import Options, one_or_many
from ..system.wording import format_list

KerasConfig = str | dict[str, Any]  # A Keras class: `Flatten`, `{Dropout: 0.1}` or `{Dense: {units: 10}}`.
DEFAULT_TRIALS = 10  # Of a Tuner that is not told how many.
_TWEEDIE_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}  # By the name of each loss that has a log link.
_BUILT_IN_KEYS = ("hidden", "activation", "dropout", "members", "bins", "l1", "l2")  # A user's own model ignores them.
_NOT_LINEAR_KEYS = ("hidden", "activation", "dropout", "embedding_size")
# The Tuner cannot search these: they act outside a trial's training, or would make the trials incomparable.
_UNSEARCHABLE_MODEL_KEYS = ("task", "classes", "function", "trees", "calibrate", "offset", "quantiles")
_UNSEARCHABLE_TRAIN_KEYS = ("sample_weight", "start_from", "tuner", "device", "mirror", "effort", "monitor", "use_eval")
# Rowmill reads these around the user's own loop.
_KEYS_WITH_TRAIN_FUNCTION = {
    "model": ("task", "classes", "embedding_size", "calibrate", "quantiles"),
    "train": (
        *("function", "batch_size", "eval_batch_size", "metrics", "sample_weight"),
        *("seed", "cache", "device", "deterministic"),
    ),
}


def _boolean_as_number(value: Any) -> Any:
    """A boolean label's classes are 0 and 1."""
    if isinstance(value, bool):
        return int(value)
    return value


def is_function_reference(loss: Any) -> bool:
    """Whether this value of `train.loss` names a function of the user's, and no Keras class."""
    return isinstance(loss, str) and (":" in loss or loss.endswith(".py"))


def _tweedie_power(loss: KerasConfig | None) -> float | None:
    name: Any = loss
    arguments: Any = None
    if isinstance(loss, dict) and "type" in loss:
        arguments = dict(loss)
        name = arguments.pop("type")
    elif isinstance(loss, dict) and len(loss) == 1:
        ((name, arguments),) = loss.items()
    name = str(name).lower()
    if name not in _TWEEDIE_POWERS or not arguments:
        return _TWEEDIE_POWERS.get(name)
    if isinstance(arguments, dict) and list(arguments) == ["power"]:
        arguments = arguments["power"]
    if name != "tweedie" or not isinstance(arguments, float) or not 1 < arguments < 2:
        raise ValueError("of these losses only tweedie takes an argument, between 1 and 2: {tweedie: {power: 1.3}}")
    return arguments


class ModelOptions(Options):
    """The `model` section."""

    task: Literal["regression", "classification"] | None = Field(None, description="Default: inferred from the label.")
    classes: list[int | float | str] = Field([], description="All of the label's classes. Any other is an error.")
    type: Literal["ensemble", "mlp", "linear"] | None = Field(
        None, description="The built-in model. Default: `ensemble`, or `mlp` if `hidden` is set."
    )
    hidden: list[PositiveInt] | None = Field(None, description="Units, layer by layer. Default: by the number of rows.")
    activation: Literal["relu", "silu", "tanh", "gelu", "elu", "selu", "sigmoid"] = Field(
        "relu", description="The hidden layers' activation."
    )
    dropout: float | None = Field(
        None,
        ge=0,
        lt=1,
        description="The rate after each hidden layer. Default: none, and the ensemble drops whole columns.",
    )
    l1: NonNegativeFloat = Field(0, description="The L1 penalty on every kernel.")
    l2: NonNegativeFloat = Field(0, description="The L2 penalty on every kernel.")
    embedding_size: PositiveInt | None = Field(
        None, description="The length of each category's embedding. Default: 8, or in the ensemble by the columns."
    )
    members: PositiveInt | None = Field(None, description="The ensemble's networks. Default: by the number of rows.")
    bins: int | None = Field(
        None, ge=0, description="The ensemble's quantile steps for each number. Default: by the number of rows."
    )
    trees: int | None = Field(
        None, ge=0, le=10_000, description="The most boosted trees in the ensemble. Default: by the table's size."
    )
    pairs: int | None = Field(
        None, ge=0, le=32, description="The most pairs of categories that get an embedding. Default: 4 in the ensemble."
    )
    calibrate: bool | None = Field(
        None, description="Fit the probabilities to held-out rows. Default: in the ensemble, and with class weights."
    )
    layers: list[KerasConfig] = Field(
        [], description="Keras layers in place of a built-in model, the output layer included."
    )
    function: str | None = Field(
        None, description="Your own function that builds the model, as `file.py:function` or `package.module:function`."
    )
    offset: str | None = Field(None, description="A column of exposures, to which the prediction is proportional.")
    quantiles: list[Annotated[float, Field(gt=0, lt=1)]] = Field(
        [], description="Levels, such as `[0.1, 0.9]`, whose quantiles are predicted too."
    )

    @field_validator("quantiles")
    @classmethod
    def _in_rising_order(cls, levels: list[float]) -> list[float]:
        return sorted(set(levels))

    @field_validator("classes", mode="before")
    @classmethod
    def _booleans_as_numbers(cls, given: Any) -> Any:
        if not isinstance(given, list):
            return given
        return [_boolean_as_number(value) for value in given]

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> "ModelOptions":
        if len([name for name in ("type", "layers", "function") if getattr(self, name)]) > 1:
            raise ValueError("set only one of type, layers and function")
        if self.classes and self.task == "regression":
            raise ValueError("a regression has no classes: remove one of task and classes")
        if self.offset and self.function:
            raise ValueError("a function would get the offset among its inputs: use layers or a built-in model")
        ignored = self._ignored_keys()
        if ignored:
            raise ValueError(f"{ignored[0]} has no effect on a model of {self.kind}: remove it")
        return self

    def _ignored_keys(self) -> list[str]:
        """The keys that are set although this kind of model does not read them."""
        if self.kind == "ensemble":
            return []
        unread: tuple[str, ...] = _BUILT_IN_KEYS
        if self.kind in ("mlp", "linear"):
            unread = ("members", "bins")
        ignored = [name for name in unread if getattr(self, name) != type(self).model_fields[name].default]
        return ignored + [name for name in ("trees", "pairs") if getattr(self, name)]

    @property
    def kind(self) -> str:
        """`ensemble`, `mlp`, `linear`, `layers` or `function`."""
        if self.layers:
            return "layers"
        if self.function:
            return "function"
        if self.type:
            return self.type
        if self.hidden is not None and self.members is None and self.bins is None:
            return "mlp"
        return "ensemble"

    @property
    def user_function(self) -> UserFunction | None:
        """`model.function`, not yet loaded, or None."""
        if not self.function:
            return None
        return UserFunction(self.function, "model.function", "build_model")


class SearchInterval(Options):
    """A range of values in `train.tuner.search`."""

    min: int | float = Field(description="The least value. With two integers, only integers are tried.")
    max: int | float = Field(description="The greatest value.")
    log: bool = Field(False, description="Sample on a logarithmic scale.")

    @model_validator(mode="after")
    def _refuse_empty_range(self) -> "SearchInterval":
        if self.min >= self.max or (self.log and self.min <= 0):
            raise ValueError("min should be below max, and with log above 0")
        return self


class TunerOptions(Options):
    """The `train.tuner` section."""

    trials: int = Field(0, ge=0, description="How many models the Tuner trains. Default: 10 if `search` is set.")
    algorithm: Literal["random", "bayesian", "grid"] = Field("random", description="KerasTuner's way of choosing.")
    search: dict[str, list[Any] | SearchInterval] = Field(
        {}, description="By key of `model` or `train`, a list of values or an interval. Default: rate and dropout."
    )

    @property
    def count(self) -> int:
        """How many trials run. 0 means that there is no Tuner."""
        if self.search and not self.trials:
            return DEFAULT_TRIALS
        return self.trials


class TrainOptions(Options):
    """The `train` section."""

    function: str | None = Field(
        None, description="Your own loop, which returns the trained Keras model, as `file.py:function`."
    )
    effort: Literal["quick", "normal", "best"] | None = Field(
        None, description="How much work the default model gets. Default: `normal` on a CPU, and `best` on a GPU."
    )
    epochs: PositiveInt | Literal["endless"] | None = Field(
        None, description="`endless` trains until Ctrl-C. Default: fewer as the rows grow."
    )
    steps: PositiveInt | None = Field(None, description="Train for this many batches instead.")
    stop_after_epochs: PositiveInt | None = Field(
        None, description="Stop after so many epochs, without shortening the schedule."
    )
    batch_size: PositiveInt | None = Field(None, description="Default: from 32 to 8,192, by the number of rows.")
    eval_batch_size: PositiveInt = Field(4096, description="For scoring eval and test rows.")
    optimizer: KerasConfig | None = Field(
        None,
        description="A Keras optimizer, such as `{SGD: {momentum: 0.9}}`. Default: Adam, or the ensemble's.",
    )
    learning_rate: float | None = Field(None, gt=0, description="The highest rate. Default: by model and optimizer.")
    schedule: KerasConfig | None = Field(
        None, description="`cosine`, `constant` or a Keras schedule. Default: `cosine`, or `constant` if endless."
    )
    loss: KerasConfig | None = Field(
        None,
        description="`poisson`, `gamma`, `tweedie`, a Keras loss or `file.py:function`. "
        "Default: cross-entropy, mean squared error, or with `model.offset` `poisson`.",
    )
    metrics: list[KerasConfig] = Field([], description="Keras metrics to report besides the usual ones.")
    class_weights: Literal["balanced"] | dict[str, NonNegativeFloat] | None = Field(
        None, description="How much each class counts; those not listed count 1."
    )
    sample_weight: str | None = Field(None, description="A column that says how much each row counts.")
    patience: int | None = Field(
        None,
        ge=0,
        description="Epochs with no better `monitor` before stopping; 0 never stops. Default: depends on the epochs.",
    )
    monitor: str = Field("loss", description="The built-in metric that stopping and the tuner go by.")
    use_eval: bool | None = Field(
        None,
        description="Let the ensemble learn from the eval rows too, in folds. "
        "Default: if they were drawn at random from the training rows.",
    )
    min_delta: NonNegativeFloat = Field(0, description="The smallest gain in `monitor` that resets `patience`.")
    start_from: str | None = Field(None, description="A weights.csv, or a run, whose weights training starts with.")
    tuner: TunerOptions = TunerOptions()
    seed: int = Field(0, ge=0, lt=2**31, description="Seeds the first weights and the shuffling.")
    cache: bool | None = Field(
        None, description="Keep the rows in memory, and shuffle the whole set. Default: if they take under 128 MB."
    )
    device: Literal["auto", "gpu", "cpu"] = Field("auto", description="`auto` takes a GPU if there is one that works.")
    mirror: bool = Field(False, description="Train on all the GPUs, which split each batch. Default: on the first.")
    mixed_precision: bool = Field(
        False, description="Compute in 16 bits. The weights and the exported model stay float32."
    )
    xla: bool | None = Field(None, description="Compile the training step with XLA. Default: on a single GPU.")
    deterministic: bool = Field(False, description="Make a GPU repeat its results bit for bit, as a CPU does anyway.")

    @field_validator("class_weights", mode="before")
    @classmethod
    def _booleans_as_numbers(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {_boolean_as_number(name): weight for name, weight in given.items()}

    _lists = one_or_many("metrics", lone=str | dict)

    @field_validator("start_from", mode="before")
    @classmethod
    def _refuse_float(cls, given: Any) -> Any:
        """Its spelling is lost: the tag `1.10` would become the tag `1.1`, and the id's end `12e3` no run at all."""
        if isinstance(given, float):
            raise ValueError(f"YAML reads this run as the number {given}. Put it in quotes")
        return given

    @field_validator("loss")
    @classmethod
    def _refuse_bad_power(cls, loss: KerasConfig | None) -> KerasConfig | None:
        _tweedie_power(loss)
        return loss

    @property
    def tweedie_power(self) -> float | None:
        """That of a `loss` with a log link. None for any other."""
        return _tweedie_power(self.loss)

    @property
    def user_function(self) -> UserFunction | None:
        """`train.function`, not yet loaded, or None."""
        if not self.function:
            return None
        return UserFunction(self.function, "train.function", "train_model")

    @property
    def loss_function(self) -> UserFunction | None:
        """The user's own `loss`, not yet loaded, or None."""
        if not is_function_reference(self.loss):
            return None
        return UserFunction(str(self.loss), "train.loss")

    @model_validator(mode="after")
    def _refuse_conflicts(self) -> "TrainOptions":
        if self.epochs and self.steps:
            raise ValueError("set epochs or steps, not both")
        if self.epochs == "endless" and (self.schedule == "cosine" or self.tuner.count):
            raise ValueError("the cosine schedule and the tuner need an end: set epochs to a number")
        if self.mirror and self.mixed_precision:
            raise ValueError(
                "train.mixed_precision diverges with train.mirror, as Keras misses an overflow on any GPU but the "
                "first: remove one of them"
            )
        return self


def with_searched(
    model: ModelOptions, train: TrainOptions, values: dict[str, Any]
) -> tuple[ModelOptions, TrainOptions]:
    """The two sections with `values`, whose keys are like `train.learning_rate`. Raises `ValueError`."""
    sections = {"model": model.model_dump(exclude_defaults=True), "train": train.model_dump(exclude_defaults=True)}
    if not (model.layers or model.function):
        sections["model"]["type"] = model.kind  # Trying `hidden` must not turn the ensemble into an MLP.
    for key, value in values.items():
        section, _, name = key.partition(".")
        if section not in sections or name in _UNSEARCHABLE_MODEL_KEYS + _UNSEARCHABLE_TRAIN_KEYS:
            raise ValueError("only keys of model and train that shape or train the network can be searched")
        if key == "train.loss" and (train.tweedie_power or _tweedie_power(value) or is_function_reference(value)):
            raise ValueError("only Keras's losses can be tried against each other")
        sections[section][name] = value
    return ModelOptions.model_validate(sections["model"]), TrainOptions.model_validate(sections["train"])


def check_sections(model: ModelOptions, train: TrainOptions) -> None:
    """Raises `ConfigError` for a key that would have no effect beside the others, or that cannot be searched."""
    check_train_function(model, train)
    if train.effort and model.kind != "ensemble":
        raise ConfigError(f"train.effort has no effect on a model of {model.kind}: remove it, or set train.epochs.")
    stated = model.model_dump(exclude_defaults=True)
    for name in _NOT_LINEAR_KEYS:
        if model.kind == "linear" and (stated.get(name) or f"model.{name}" in train.tuner.search):
            raise ConfigError(f"model.{name} has no effect on a linear model: remove it, or set model.type: mlp.")
    _check_search(model, train)


def check_train_function(model: ModelOptions, train: TrainOptions) -> None:
    """Raises `ConfigError` if there is a `train.function`, and a key is set that it would leave without effect."""
    if not train.function:
        return
    unread = []
    for section, options in (("model", model), ("train", train)):
        for name, value in options.model_dump(exclude_defaults=True).items():
            if value and name not in _KEYS_WITH_TRAIN_FUNCTION[section]:
                unread.append(f"{section}.{name}")
    if unread:
        raise ConfigError(
            f"train.function builds and trains the model itself, so {format_list(unread)} would have no effect. "
            "Remove that from the config, and do it in the function."
        )


def _check_search(model: ModelOptions, train: TrainOptions) -> None:
    """Raises `ConfigError` unless each listed value and each interval's ends in `train.tuner.search` are valid."""
    for key, values in train.tuner.search.items():
        if isinstance(values, SearchInterval):
            values = [values.min, values.max]
        try:
            if not values:
                raise ValueError("list a value or more")
            for value in values:
                with_searched(model, train, {key: value})
        except ValueError as error:
            reason = str(error)
            if isinstance(error, ValidationError):
                reason = error.errors()[0]["msg"]
            raise ConfigError(f"train.tuner.search: {key} cannot be searched so: {reason}.") from None
