"""The base of every config section."""

from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator


class Options(BaseModel):
    """A config section. It is immutable, and refuses keys that it does not know."""

    # YAML reads a column called 2020 as a number.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


def one_or_many(*fields: str, lone: Any = str) -> Any:
    """A pydantic validator for list `fields` that also accepts a single value of the type `lone`."""

    def as_list(value: Any) -> Any:
        if isinstance(value, lone):
            return [value]
        return value

    return field_validator(*fields, mode="before")(as_list)
