"""The `features` section of the config."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from ..executors.user_code import UserFunction
from ..system.options import Options, one_or_many
from ..tables import names

NumberMethod = Literal["auto", "z_score", "min_max", "log", "buckets", "none"]
LIST_METHODS = ("bag", "summary", "vector")
TOKEN_AND_LIST_METHODS = ("text", *LIST_METHODS)
_BASE_VOCABULARY = 10_000
_MAX_VOCABULARY = 1_000_000  # For all of a table's large vocabularies together, it bounds the embedding's memory.
_MIN_ROWS_PER_VALUE = 20  # On average, in a vocabulary that grows with the table.


class FeatureOptions(Options):
    """One entry of `features.columns`."""

    method: Literal[NumberMethod, "vocabulary", "hash", "text", "bag", "summary", "vector"] = Field(
        description="How to prepare it."
    )
    size: int | None = Field(
        None, ge=2, le=1_000_000, description="Buckets (10), hash rows (1,000) or the largest vocabulary."
    )
    separator: str | None = Field(
        None, min_length=1, max_length=8, description="Between the items of a list in a text cell. Default: detected."
    )
    length: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="With `text` or `bag`, the most tokens of a cell. Default: fits the training cells.",
    )

    @model_validator(mode="after")
    def _refuse_unused_keys(self) -> "FeatureOptions":
        if self.separator and self.method not in LIST_METHODS:
            raise ValueError("separator is for the methods bag, summary and vector: remove it")
        if self.length and self.method not in ("text", "bag"):
            raise ValueError("length is for the methods text and bag: remove it")
        return self


class TransformOptions(Options):
    """The `features` section."""

    numbers: NumberMethod | None = Field(
        None, description="For numbers, booleans, dates and times. Default: `auto`, or `z_score` for a linear model."
    )
    categories: Literal["vocabulary", "hash"] = Field("vocabulary", description="How to prepare categories.")
    text: bool = Field(True, description="Learn from the columns that look like free text.")
    lists: bool = Field(True, description="Learn from the items of columns that hold lists, or look as if they do.")
    time: bool = Field(
        True, description="Clip dates to the training range. With `split.time`, also learn each series by its key."
    )
    columns: dict[str, FeatureOptions] = Field(
        {}, description="Settings by feature; `fare: log` sets the method alone."
    )
    include: list[str] = Field([], description="The only columns that may be model inputs. Default: all but new ones.")
    exclude: list[str] = Field(
        [], description="Features that stay in the TFRecords and are no model input. They need not have arrived yet."
    )
    max_vocabulary: int | None = Field(
        None,
        ge=1,
        le=_MAX_VOCABULARY,
        description="The commonest values kept for a column. Default: 10,000, or for a large table's categories more.",
    )
    min_count: int | None = Field(
        None, ge=1, description="Rarer values are unknown. Default: 1, or 5 if over 100 are distinct."
    )
    preprocessing_fn: str | None = Field(
        None, description="A tensorflow-transform function, as `file.py:function` or `package.module:function`."
    )
    per_row: bool = Field(False, description="Also write transformed `Examples`, as a stock Trainer reads them.")

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_method_names(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        expanded = dict(columns)
        for name, entry in columns.items():
            if isinstance(entry, str):
                expanded[name] = {"method": entry}
        return expanded

    _lists = one_or_many("include", "exclude")

    @model_validator(mode="after")
    def _refuse_function_with_columns(self) -> "TransformOptions":
        if self.preprocessing_fn and self.columns:
            raise ValueError("preprocessing_fn prepares every feature, so columns would have no effect: remove one")
        return self

    def not_included(self, columns: Collection[str]) -> set[str]:
        """The `columns` that `include` lacks, if it is set. Raises `NoColumnError` if it lists any other."""
        if not self.include:
            return set()
        return set(columns) - {names.require(name, columns, "features.include") for name in self.include}

    def left_out(self, columns: Collection[str]) -> set[str]:
        """The `columns` that `exclude` or `include` keeps from the model."""
        excluded = {names.find(name, columns) for name in self.exclude}
        return self.not_included(columns) | {name for name in excluded if name}

    @property
    def base_vocabulary(self) -> int:
        """The limit of a vocabulary that is fitted on a sample, and the lowest `category_limit`."""
        return self.max_vocabulary or _BASE_VOCABULARY

    def category_limit(self, training_rows: int, large_columns: int) -> int:
        """The most values of a category, in a table where `large_columns` have very many."""
        if self.max_vocabulary:
            return self.max_vocabulary
        affordable = min(training_rows // _MIN_ROWS_PER_VALUE, _MAX_VOCABULARY // max(large_columns, 1))
        return max(_BASE_VOCABULARY, affordable)


def user_function(options: TransformOptions) -> UserFunction | None:
    """The user's `preprocessing_fn`, not yet loaded, or None."""
    if not options.preprocessing_fn:
        return None
    return UserFunction(options.preprocessing_fn, "features.preprocessing_fn")
