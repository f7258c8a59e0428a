"""The base of every config section."""

from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator


class Options(BaseModel):
    # YAML reads a column called 2020 as a number.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def one_or_many(*fields: str, lone: Any = str) -> Any:
    """A validator that lets a value of the type `lone` stand for a list of one."""
    return field_validator(*fields, mode="before")(lambda given: [given] if isinstance(given, lone) else given)
