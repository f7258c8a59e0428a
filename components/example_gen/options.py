"""The `data` and `split` sections of the config."""

import datetime
import re
from typing import Any, Literal

from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from ..system.options import Options, one_or_many
from ..tables.options import ReadOptions
from ..tables.sql.options import QueryOptions

SPLITS = ("train", "eval", "test")
_DEFAULT_SHARES = {"train": 0.8, "eval": 0.1, "test": 0.1}
# A placeholder in `data.path`, such as {SPAN} or {SPAN:3}.
SPAN_PATTERN = re.compile(r"\{(?P<word>SPAN|VERSION|YYYY|MM|DD)(?::(?P<width>[0-9]{1,2}))?\}")
# A length such as `14d`, as `split.eval_last` and `split.test_last` take it.
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
PERIOD_LENGTH = re.compile(r"(?P<count>[0-9]+(?:\.[0-9]+)?) *(?P<unit>[smhdw]?)")


def parse_duration(text: str) -> float | None:
    """The seconds in a length of time such as `36h`. None if the text is not one."""
    match = PERIOD_LENGTH.fullmatch(text)
    if not match or not match["unit"]:
        return None
    return float(match["count"]) * SECONDS[match["unit"]]


def _date_as_text(given: Any) -> Any:
    """Turns a date back into text, as YAML reads 2026-03-01 as a date."""
    if isinstance(given, datetime.date):
        return given.isoformat()
    return given


class PackOptions(Options):
    columns: list[str] = Field(description="Names, patterns like `pixel*`, or ranges like `col1..col784`, in order.")
    shape: list[int] | None = Field(None, description="The vector's shape, such as [28, 28, 1]. Default: flat.")

    _lists = one_or_many("columns")


class DataOptions(ReadOptions, QueryOptions):
    path: str | None = Field(
        None, description="A file, folder or glob: CSV, Parquet, Arrow, JSON Lines, Excel or TFRecords."
    )
    window: PositiveInt | Literal["all"] | None = Field(
        None, description="Train on the last N spans, which are the files or folders directly under `path`."
    )
    until: str | None = Field(None, description="The window's last span, by its name, date or number. Default: newest.")
    skip_spans: list[str] = Field([], description="Spans to leave out of the window, by name, date or number.")
    max_age: str | None = Field(None, description="A run is refused if the newest span is older, such as `36h`.")
    label: str | list[str] | None = Field(None, description="The column to predict, or a list of several.")
    pack: Literal["auto", "none"] | dict[str, PackOptions] | None = Field(
        None, description="Vector features by name. Default: `auto` for `run`, `none` for `convert`."
    )
    shards: int | None = Field(
        None, ge=1, le=99_999, description="Files for each split, of each span. Default: one for 32 MB of input."
    )
    compression: Literal["none", "gzip", "zlib"] = Field("none", description="How the TFRecords are compressed.")
    compression_level: int = Field(
        1, ge=0, le=9, description="1 to 3 use ISA-L, which is far faster than zlib's 4 to 9."
    )

    @field_validator("until", "skip_spans", mode="before")
    @classmethod
    def _spans_as_text(cls, given: Any, info: ValidationInfo) -> Any:
        if info.field_name == "until":
            return _date_as_text(given)
        if not isinstance(given, list | tuple):
            given = [given]
        return [_date_as_text(span) for span in given]

    @field_validator("max_age")
    @classmethod
    def _is_duration(cls, given: str | None) -> str | None:
        if given is not None and not parse_duration(given):
            raise ValueError("should be a length of time such as 36h, in s, m, h, d or w")
        return given

    @model_validator(mode="after")
    def _spans_need_window(self) -> "DataOptions":
        if self.max_age and not self.window:
            raise ValueError("max_age is the age of the newest span, so it needs window. Set that to a number, or all")
        if not self.window and (self.until or self.skip_spans or re.search(r"\{(SPAN|YYYY)\}", self.path or "")):
            raise ValueError("until, skip_spans and patterns such as {SPAN} need window. Set it to a number, or all")
        return self

    @field_validator("compression", mode="before")
    @classmethod
    def _any_case(cls, given: Any) -> Any:
        return str(given).lower()

    @field_validator("label")
    @classmethod
    def _each_once(cls, given: str | list[str] | None) -> str | list[str] | None:
        if not isinstance(given, list):
            return given
        if not given or len(set(given)) < len(given):
            raise ValueError("name one column or more, each once")
        if len(given) == 1:
            return given[0]
        return given

    @property
    def labels(self) -> list[str]:
        """`label` as a list, which is empty if it is not set."""
        if isinstance(self.label, str):
            return [self.label]
        return self.label or []


class SplitOptions(Options):
    train: float | None = Field(
        None, ge=0, description="The share of rows for training. A share asks for a split at random. Default: 0.8."
    )
    eval: float | None = Field(None, ge=0, description="The share that early stopping watches. Default: 0.1.")
    test: float | None = Field(None, ge=0, description="The share kept for the final score. Default: 0.1.")
    seed: int = Field(0, description="Seeds the hash that assigns rows.")
    key: list[str] = Field([], description="Columns whose equal values stay in one split.")
    column: str | None = Field(None, description="A column that names each row's split.")
    files: dict[Literal["train", "eval", "test"], str] = Field(
        {}, description="A file or glob for each split, inside `data.path` if that is set."
    )
    time: str | None = Field(None, description="A column of dates or numbers to split by.")
    eval_from: str | None = Field(None, description="The first moment that belongs to eval.")
    test_from: str | None = Field(None, description="The first moment that belongs to test.")
    eval_last: str | None = Field(None, description="Eval is this long, such as `14d`, and ends where test begins.")
    test_last: str | None = Field(None, description="Test is this long, and ends at the newest row.")
    undated: Literal["reject", "train"] = Field("reject", description="What becomes of a row that has no `time`.")

    _lists = one_or_many("key")

    @field_validator("eval_from", "test_from", mode="before")
    @classmethod
    def _dates_as_text(cls, given: Any) -> Any:
        return _date_as_text(given)

    @field_validator("eval_last", "test_last")
    @classmethod
    def _is_positive_length(cls, given: str | None) -> str | None:
        if given is None:
            return None
        match = PERIOD_LENGTH.fullmatch(given)
        if not match or float(match["count"]) == 0:
            raise ValueError("should be a length such as 14d, in s, m, h, d or w, or a number if time holds numbers")
        return given

    @model_validator(mode="after")
    def _one_method(self) -> "SplitOptions":
        methods = [name for name in ("column", "files", "time") if getattr(self, name)]
        if len(methods) > 1 or (self.key and self.column):
            raise ValueError("set only one of column, files and time, and no key beside column")
        if bool(self.time) != bool(self.eval_from or self.test_from or self.is_rolling):
            raise ValueError("time goes with eval_from, test_from or both, or with eval_last, test_last or both")
        if (self.eval_from and self.eval_last) or (self.test_from and self.test_last):
            raise ValueError("give eval and test either a first moment or a length, and not both")
        if self.files and "train" not in self.files:
            raise ValueError("files needs an entry for train")
        if self.shares["train"] <= 0:
            raise ValueError("leave a share above 0 for train")
        return self

    @property
    def is_rolling(self) -> bool:
        """Whether the cut-offs follow from the newest row."""
        return bool(self.eval_last or self.test_last)

    @property
    def has_method(self) -> bool:
        """Whether rows are split by something other than a hash of each."""
        return bool(self.key or self.column or self.files or self.time)

    @property
    def has_shares(self) -> bool:
        """Whether any of `train`, `eval` and `test` is set."""
        return any(getattr(self, name) is not None for name in SPLITS)

    @property
    def rule(self) -> dict[str, Any]:
        """The keys that differ from their defaults, with equal shares written alike however they were given."""
        rule = self.model_dump(mode="json", exclude_defaults=True, exclude=set(SPLITS))
        if self.files:  # The user's held-out files are taken for held out, wherever they lie.
            rule["files"] = sorted(self.files)
        shares = {name: round(share, 9) for name, share in self.shares.items()}
        if shares != _DEFAULT_SHARES:
            rule |= shares
        return rule

    @property
    def shares(self) -> dict[str, float]:
        """The three shares, summing to 1. Those not given take what is left of 1, or of 100."""
        given = {name: getattr(self, name) for name in SPLITS if getattr(self, name) is not None}
        whole = 1
        if any(share > 1 for share in given.values()):
            whole = 100
        if "train" in given:
            rest = max(whole - sum(given.values()), 0) / max(len(SPLITS) - len(given), 1)
            if not rest > 1e-9:  # A rounding error is no share.
                rest = 0
            shares = {name: given.get(name, rest) for name in SPLITS}
        else:
            held_out = {name: given.get(name, _DEFAULT_SHARES[name] * whole) for name in ("eval", "test")}
            shares = {"train": whole - sum(held_out.values()), **held_out}
        total = sum(shares.values()) or 1
        return {name: share / total for name, share in shares.items()}
