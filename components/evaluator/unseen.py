"""The examples that are scored, and which of their held-out rows the serving model was not trained on either."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..executors.manifests import fingerprint
from ..formats.examples import ExamplesMetadata, ShardFile
from ..formats.pushed import read_training_history
from ..formats.training_history import TrainedSpan, TrainingHistory
from ..formats.window import Span, Window
from ..tables import names

# The keys of `split` that say where a split by time is cut. The history has the times themselves.
_CUTOFF_KEYS = ("eval_from", "test_from", "eval_last", "test_last", "undated")
# As a time from which rows are unseen: before every row's.
ALL_UNSEEN = -math.inf
# And after every row's.
NONE_UNSEEN = math.inf
# Tukey's fence for values that are far out, in interquartile ranges above the upper quartile.
_FAR_OUT = 3


@dataclass(frozen=True)
class EvaluationData:
    """An Examples artifact, with its spans and the rule that split it."""

    folder: str
    table: ExamplesMetadata
    spans: list[Span]  # Without a window there is one, with no name.
    split: Mapping[str, Any] | None  # The keys of that config section that were used, stated or chosen, if known.
    query: str = ""  # The SQL that made the examples of the spans, if any.

    @classmethod
    def load(cls, folder: str, split: Mapping[str, Any] | None) -> "EvaluationData":
        """`split` is used only if the examples do not record their own rule."""
        table = ExamplesMetadata.load_or_infer(folder)
        if table.split_rule is not None:
            split = table.split_rule
        if Window.is_in(folder):
            window = Window.load(folder)
            if window.query:
                return cls(folder, table, window.spans, split, window.query.sql)
            return cls(folder, table, window.spans, split)
        shards = table.whole.shards
        content = fingerprint([(shard.sha256, shard.rows) for shard in shards])
        columns = [feature.name for feature in table.features]
        paths = [shard.path for shard in shards]
        whole = Span("", 0, "", content, table.whole.rows, columns, paths, table.unhashed)
        return cls(folder, table, [whole], split)

    @property
    def has_window(self) -> bool:
        return bool(self.spans[0].name)

    @property
    def time(self) -> str:
        """The column of a split by time. Empty for any other split."""
        stated = (self.split or {}).get("time")
        if not stated:
            return ""
        return self._find_column(stated) or ""

    @property
    def key(self) -> list[str]:
        """The columns of a split by key. Empty for any other split."""
        columns = [self._find_column(name) for name in (self.split or {}).get("key", ())]
        return [column for column in columns if column]

    def _find_column(self, name: str) -> str | None:
        return names.find(name, [feature.name for feature in self.table.features])

    def paths(self, shards: Sequence[ShardFile]) -> list[str]:
        """Where the `shards` lie."""
        return [os.path.join(self.folder, shard.path) for shard in shards]

    def shards_by_span(self, spans: Sequence[Span], splits: Collection[str]) -> dict[str, list[ShardFile]]:
        """By the name of each of `spans`, its shards in these `splits`, without the empty ones."""
        shards = {shard.path: shard for name in splits for shard in self.table.splits[name].shards if shard.rows}
        return {span.name: [shards[path] for path in span.shards if path in shards] for span in spans}

    @property
    def trained_shares(self) -> dict[str, float]:
        """By the name of each span, the share of its rows that are in the training split."""
        trained = self.shards_by_span(self.spans, ["train"])
        shares = {}
        for name, shards in self.shards_by_span(self.spans, self.table.splits).items():
            rows = sum(shard.rows for shard in shards)
            shares[name] = sum(shard.rows for shard in trained[name]) / max(rows, 1)
        return shares

    def split_hash(self, span: Span) -> str:
        """Equal for two runs that put each row of this span in the same split, or would with the same cut-offs."""
        rule = {key: value for key, value in (self.split or {}).items() if key not in _CUTOFF_KEYS}
        if not rule.get("key") and (rule.get("time") or rule.get("column")):
            rule.pop("seed", None)  # Such a split draws nothing at random.
        if not rule.keys() & {"key", "time", "column", "files"}:  # A random split hashes these columns' cells.
            columns = set(span.columns)
            if self.query:
                columns = {feature.name for feature in self.table.features}
                rule["query"] = self.query.split()
            columns -= set(span.unhashed)
            hashed = [feature for feature in self.table.features if feature.name in columns and not feature.unused]
            rule["hashed"] = sorted((feature.name.casefold(), feature.type == "text") for feature in hashed)
        return fingerprint(rule)

    def as_trained(self, span: Span) -> TrainedSpan:
        """The span as a model's training history records it, still without fits."""
        return TrainedSpan(span.name, span.number, span.day, span.sha256, self.split_hash(span))


def load_training_history(blessing_folder: str, data: EvaluationData) -> TrainingHistory | None:
    """The serving model's history. None if it is of an earlier release, or if only one of the two runs has a window."""
    if not blessing_folder:
        return None
    history = read_training_history(blessing_folder)
    if not history:
        return None
    had_window = bool(history.spans[-1].name)
    if had_window != data.has_window:
        return None
    return history


def unseen_from(span: Span, split: str, data: EvaluationData, history: TrainingHistory | None) -> float:
    """The time from which the rows that `span` has in `split` are new to the model with this `history`."""
    if not history:
        return NONE_UNSEEN
    # A corrected span has the same number, and a copy the same bytes.
    versions = [trained for trained in history.spans if trained.number == span.number or trained.sha256 == span.sha256]
    if not versions:
        return ALL_UNSEEN
    if any(trained.split != data.split_hash(span) for trained in versions):
        return NONE_UNSEEN
    if split == "eval" and history.learned_from_eval:
        return NONE_UNSEEN
    if data.time:
        return history.starts.get(split, NONE_UNSEEN)
    return ALL_UNSEEN


def end_of_data(times: np.ndarray, newest: float) -> float:
    """The `newest` held-out time, unless it lies far beyond this sample of them, as a mistyped year does."""
    lower, upper = np.nanquantile(times, [0.25, 0.75])
    fence = upper + _FAR_OUT * (upper - lower)
    if newest <= fence:
        return newest
    return float(times[times <= fence].max())
