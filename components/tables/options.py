"""How to read a table. Whatever is left unset is detected."""

import codecs
from typing import Any, Literal

from pydantic import Field, field_validator

from ..system.options import Options, one_or_many

MAX_ROW_BYTES = 16 << 20  # Bounds the memory that an unclosed quote or a missing line break can take.
MAX_COLUMNS = 100_000  # More suggest a wrong delimiter.
DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "spaces": " "}


class ColumnOptions(Options):
    """How to read one column: an entry of `data.columns`."""

    type: Literal["integer", "float", "boolean", "text", "date", "time"] | None = Field(None, description="Its type.")
    missing: list[str] = Field([], description="Further cells that mean missing in this column.")
    default_missing: bool | None = Field(None, description="Overrides `data.default_missing`.")
    decimal: Literal[".", ","] | None = Field(None, description="Overrides `data.decimal`.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="Overrides `data.date_order`.")
    latest_year: int | None = Field(None, ge=100, le=9999, description="Overrides `data.latest_year`.")
    duration: Literal["m:ss", "h:mm"] | None = Field(None, description="Reads it as durations, in seconds.")
    varying: bool | None = Field(None, description="Read stored lists as lists, even if all have one length.")


class ReadOptions(Options):
    """The keys of `data` that say how to read files."""

    rename: dict[str, str] = Field(
        {}, description="New names by old, for each file that has them. Every other key takes the new name."
    )
    drop: list[str] = Field([], description="Columns that are not read at all. They need not have arrived yet.")
    columns: dict[str, ColumnOptions] = Field({}, description="Settings by column; `zip: text` sets the type alone.")
    max_bad_rows: int = Field(0, ge=0, description="How many unreadable rows may go to the rejects file.")
    sheet: str | None = Field(None, description="The sheet of a workbook to read. Default: the first with a table.")
    encoding: str | None = Field(None, description="Any encoding that Python knows.")
    delimiter: str | None = Field(None, description="comma, semicolon, tab, pipe, spaces, or any ASCII character.")
    quote: str | None = Field(None, description="The quote character, or `none`.")
    escape: str | None = Field(None, description="The character that escapes a quote, or `none`.")
    comment: str | None = Field(None, description="The character that starts a comment line, or `none`.")
    skip_spaces: bool | None = Field(None, description="Whether spaces around a cell are padding.")
    header: bool | int | None = Field(None, description="true, false, or how many rows, with units and details.")
    skip_lines: int | None = Field(None, ge=0, description="Lines above the table.")
    skip_footer: int | None = Field(None, ge=0, description="Rows below the table, not counting empty ones.")
    pad_rows: bool | None = Field(None, description="Treat the missing last cells of a short row as empty.")
    missing: list[str] = Field([], description="Further cells that mean missing, such as -200.")
    default_missing: bool = Field(True, description="Whether NA, null, ? and the like mean missing.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="The order in dates like 01/02/2024.")
    latest_year: int | None = Field(None, ge=100, le=9999, description="The latest year that two digits can mean.")
    duration: Literal["m:ss", "h:mm"] | None = Field(None, description="Whether 24:13 has minutes or hours first.")
    max_expansion: int = Field(500, ge=1, description="How many times its size a file may unpack to, past 256 MiB.")
    chunk_bytes: int = Field(
        2 << 20, ge=1, le=MAX_ROW_BYTES, description="Bytes parsed at once. No result depends on it."
    )

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_bare_types(cls, columns: Any) -> Any:
        if not isinstance(columns, dict):
            return columns
        bare = {name: {"type": given} for name, given in columns.items() if isinstance(given, str)}
        return columns | bare

    @field_validator("rename")
    @classmethod
    def _names_are_not_blank(cls, rename: dict[str, str]) -> dict[str, str]:
        if not all(name.strip() for name in rename.values()):
            raise ValueError("should give each column a name. To leave one out, list it in data.drop")
        return rename

    _lists = one_or_many("drop", "missing", lone=str | int | float)

    @field_validator("delimiter")
    @classmethod
    def _named_delimiter(cls, given: str | None) -> str | None:
        if given is None:
            return None
        if given == "\\t":
            return "\t"
        delimiter = DELIMITER_NAMES.get(given, given)
        if not _is_one_character(delimiter):
            raise ValueError(f"should be one of {', '.join(DELIMITER_NAMES)}, or one ASCII character")
        return delimiter

    @field_validator("quote", "escape", "comment")
    @classmethod
    def _character_or_none(cls, given: str | None) -> str | None:
        if given not in (None, "none") and not _is_one_character(given or ""):
            raise ValueError("should be one ASCII character, or none")
        return given

    @field_validator("header")
    @classmethod
    def _not_negative(cls, given: bool | int | None) -> bool | int | None:
        if given is not None and given < 0:
            raise ValueError("should be true, false or a number of rows")
        return given

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str | None) -> str | None:
        if not given:
            return given
        try:
            "a".encode(given)  # Python also knows codecs that are not for text, such as hex.
            return codecs.lookup(given).name
        except (LookupError, UnicodeError):
            raise ValueError("should be an encoding that Python knows, such as utf-8, utf-16 or cp1252") from None

    def uses_default_missing(self, column: ColumnOptions) -> bool:
        """Whether NA, null and the like mean missing in a column that has these options."""
        if column.default_missing is None:
            return self.default_missing
        return column.default_missing


def _is_one_character(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in "\r\n\0"
