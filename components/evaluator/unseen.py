"""Which held-out rows of this run the serving model was not trained on either."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..executors.manifests import fingerprint
from ..formats.examples import ExamplesMetadata
from ..formats.pushed import read_training_history
from ..formats.training_history import TrainedSpan, TrainingHistory
from ..formats.window import Span, Window
from ..tables import names

_CUTOFFS = ("eval_from", "test_from", "eval_last", "test_last", "undated")
ALL_UNSEEN, NONE_UNSEEN = -math.inf, math.inf  # As times from which rows are unseen.


@dataclass(frozen=True)
class EvaluationData:
    folder: str
    table: ExamplesMetadata
    spans: list[Span]  # Without a window there is one, with no name.
    split: Mapping[str, Any] | None  # The keys of that config section that were used, stated or chosen, if known.

    @classmethod
    def of(cls, folder: str, split: Mapping[str, Any] | None) -> "EvaluationData":
        table = ExamplesMetadata.load_or_infer(folder)
        if table.split_rule is not None:
            split = table.split_rule
        if Window.is_in(folder):
            return cls(folder, table, Window.load(folder).spans, split)
        shards, columns = table.whole.shards, [feature.name for feature in table.features]
        content = fingerprint([(shard.sha256, shard.rows) for shard in shards])
        whole = Span("", 0, "", content, table.whole.rows, columns, [shard.path for shard in shards], table.unhashed)
        return cls(folder, table, [whole], split)

    @property
    def has_window(self) -> bool:
        return bool(self.spans[0].name)

    @property
    def time(self) -> str:
        """The column of a time split."""
        given = (self.split or {}).get("time")
        return (given and names.find(given, [feature.name for feature in self.table.features])) or ""

    @property
    def key(self) -> list[str]:
        """The columns of a split by key."""
        known = [feature.name for feature in self.table.features]
        return list(filter(None, (names.find(name, known) for name in (self.split or {}).get("key", ()))))

    @property
    def private(self) -> set[str]:
        """The columns whose cells may not be shown."""
        return set(self.table.ids)

    def rule(self, span: Span) -> str:
        """Equal for two runs that put a row of this span in the same split, or would with the same cut-offs."""
        settings = {key: value for key, value in (self.split or {}).items() if key not in _CUTOFFS}
        if not settings.get("key") and (settings.get("time") or settings.get("column")):
            settings.pop("seed", None)
        if not settings.keys() & {"key", "time", "column", "files"}:  # The hash is of these columns' cells.
            columns = set(span.columns) - set(span.unhashed)
            hashed = (feature for feature in self.table.features if feature.name in columns and not feature.unused)
            settings["hashed"] = sorted((feature.name.casefold(), feature.type == "text") for feature in hashed)
        return fingerprint(settings)

    def seen(self, span: Span) -> TrainedSpan:
        return TrainedSpan(span.name, span.number, span.day, span.sha256, self.rule(span))


def load_training_history(blessing: str, data: EvaluationData) -> TrainingHistory | None:
    """None if the model is of an earlier release, or if only one of the two runs has a window."""
    found = read_training_history(blessing) if blessing else None
    return found if found and bool(found.spans[-1].name) == data.has_window else None


def unseen_from(span: Span, split: str, data: EvaluationData, experience: TrainingHistory | None) -> float:
    """The time from which the rows that `span` has in `split` are new to a model with this experience."""
    if not experience:
        return NONE_UNSEEN
    met = [one for one in experience.spans if one.number == span.number or one.sha256 == span.sha256]
    if not met:
        return ALL_UNSEEN
    if any(one.split != data.rule(span) for one in met) or (split == "eval" and experience.learned_from_eval):
        return NONE_UNSEEN
    return experience.starts.get(split, NONE_UNSEEN) if data.time else ALL_UNSEEN


def end_of_data(times: np.ndarray, newest: float) -> float:
    """The `newest` held-out time, unless it lies far beyond this sample of them, as a mistyped year does."""
    lower, upper = np.nanquantile(times, [0.25, 0.75])
    fence = upper + 3 * (upper - lower)  # Tukey's, for values that are far out.
    if newest <= fence:
        return newest
    return float(times[times <= fence].max())
