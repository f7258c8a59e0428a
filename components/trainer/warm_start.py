"""Gives a new network the sizes, the bins and the weights of the model in `train.start_from`."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from ..formats.network import CONSTANT, Tensors
from ..formats.preprocessing import Preprocessing
from ..formats.upgrade import is_retired_ensemble
from ..formats.weights import WarmStartWeights
from ..inference.keras_layers import named_weights
from ..system import events
from ..system.errors import ConfigError
from .feature_crosses import FeatureCross
from .input_spec import InputSpec
from .networks.bins import Bins
from .networks.final_layers import FINAL_PREFIXES
from .options import ModelOptions
from .presets import Hyperparameters
from .residual_offset import ResidualOffset


@dataclass(frozen=True)
class WarmStart:
    """An earlier model. Its trees and its calibration are not used, but fitted again."""

    origin: str  # As the config gives it.
    tensors: Tensors
    learned_from_eval: bool
    has_preprocessing: bool  # Whether the new model keeps its scales and vocabularies.

    def with_its_sizes(self, model: ModelOptions) -> ModelOptions:
        """The options with the earlier layers and members, where they are silent."""
        sizes: dict[str, object] = {}
        hidden = []
        for (layer, name), values in self.tensors.items():
            if layer.startswith(("hidden_", "member_hidden_")) and name == "bias":
                hidden.append(values.shape[-1])
        if model.hidden is None and model.kind in ("ensemble", "mlp"):
            sizes |= {"type": model.kind, "hidden": hidden}
        if model.members is None and model.kind == "ensemble" and ("member_output", "bias") in self.tensors:
            sizes["members"] = len(self.tensors["member_output", "bias"])
        return model.model_copy(update=sizes)

    def with_its_embeddings(self, sizes: Hyperparameters) -> Hyperparameters:
        """The hyperparameters with the size of the earlier ensemble's embedding of a number."""
        kernel = self.tensors.get(("bin_embedding", "kernel"))
        if kernel is None:
            return sizes
        return replace(sizes, binned_size=max(1, kernel.shape[-1] // sizes.members))

    @property
    def crosses(self) -> tuple[FeatureCross, ...]:
        """The earlier ensemble's feature crosses."""
        if ("cross_firsts", CONSTANT) not in self.tensors:
            return ()
        pairs = zip(self.tensors["cross_firsts", CONSTANT], self.tensors["cross_seconds", CONSTANT], strict=True)
        return tuple((int(first), int(second)) for first, second in pairs)

    @property
    def bins(self) -> Bins | None:
        """The earlier ensemble's bins, if it had any."""
        if ("bin_columns", CONSTANT) not in self.tensors:
            return None
        columns = self.tensors["bin_columns", CONSTANT].astype(np.int32)
        return Bins(columns, self.tensors["bin_slopes", CONSTANT], self.tensors["bin_offsets", CONSTANT])

    @property
    def residual_offset(self) -> ResidualOffset | None:
        """The earlier ensemble's residual offset, if it had one."""
        if ("offset", CONSTANT) not in self.tensors:
            return None
        column = self.tensors["offset_column", CONSTANT].item()
        return ResidualOffset(int(column), self.tensors["offset", CONSTANT].item())

    def check_fits(self, spec: InputSpec) -> None:
        """Raises `ConfigError` unless the bins, crosses and offset are whole, and are of inputs that `spec` has."""
        try:
            bins = self.bins
            offset = self.residual_offset
            fits = all(max(cross) < len(spec.categories) for cross in self.crosses)
        except (KeyError, ValueError):  # One of a part's constants is absent, or has lost a value.
            fits = False
        if fits and bins:
            is_whole = (*bins.columns.shape, 1) == bins.slopes.shape == bins.offsets.shape
            fits = is_whole and bins.columns.max() < len(spec.numbers)
        if fits and offset:
            fits = offset.column < len(spec.numbers)
        if not fits:
            raise ConfigError(
                f"train.start_from: the bins or feature crosses in {self.origin} do not fit this model's inputs. Use "
                "the earlier run's columns, and give weights.csv as it was exported, with manifest.json beside it."
            )

    def assign_to(self, model: keras.Model) -> None:
        """Gives the model these weights. Raises `ConfigError` unless it has the same ones, in the same shapes."""
        needed: dict[tuple[str, str], Any] = {}
        for layer in model.layers:
            needed |= {(layer.name, name): weight for name, weight in named_weights(layer).items()}
        given = {}
        for key, values in self.tensors.items():  # A layer of the user's may be named like one of the final layers.
            if key in needed or not (key[1] == CONSTANT or key[0].startswith(FINAL_PREFIXES)):
                given[key] = values
        for key in needed | given:
            if _shape_in(given, key) != _shape_in(needed, key):
                raise ConfigError(
                    f"train.start_from: for {'.'.join(key)}, {self.origin} has {_shape_in(given, key)} and this model "
                    f"has {_shape_in(needed, key)}. Use the earlier run's model section and columns, and keep "
                    "manifest.json beside weights.csv."
                )
        for key, weight in needed.items():
            weight.assign(given[key].reshape(weight.shape))


def load_warm_start(origin: str | None, model: ModelOptions, fitted: Preprocessing) -> WarmStart | None:
    """The network of `train.start_from`. None if that is unset, or if it is a retired ensemble or has another link."""
    if not origin:
        return None
    weights = WarmStartWeights(origin)
    tensors = weights.tensors()
    if model.kind == "ensemble" and is_retired_ensemble(tensors):
        events.alert(
            "The weights of train.start_from are of an earlier release's default model and do not fit this one's, "
            "so this run starts afresh. Later runs can start from its weights."
        )
        return None
    earlier = weights.preprocessing()
    if earlier and not earlier.has_link(bool(fitted.label.power), fitted.offset_column):
        events.alert("The weights of train.start_from have another link or offset, so this run starts afresh.")
        return None
    return WarmStart(origin, tensors, weights.learned_from_eval(), bool(earlier))


def _shape_in(tensors: Tensors, key: tuple[str, str]) -> list[int] | str:
    if key not in tensors:
        return "nothing"
    return list(tensors[key].shape) or [1]
