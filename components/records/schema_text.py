"""Writes a table's features as a TensorFlow Metadata schema, without importing TensorFlow."""

from collections.abc import Mapping, Sequence

from .examples import Table

_TYPES = {"float": "FLOAT", "int64": "INT", "bytes": "BYTES"}


def _literal(text: str) -> str:
    letters = (
        one
        if one.isascii() and one.isprintable() and one not in '"\\'
        else "".join(f"\\{byte:03o}" for byte in one.encode())
        for one in text
    )
    return f'"{"".join(letters)}"'


def schema_text(table: Table, domains: Mapping[str, Sequence[str]] | None = None) -> str:
    """The schema in text form. A feature that some row lacks has a count of values in place of a shape."""
    lines = []
    for feature in table.features:
        lines += ["feature {", f"  name: {_literal(feature.name)}", f"  type: {_TYPES[feature.kind]}"]
        if any(split.missing is None or split.missing[feature.name] for split in table.splits.values()):
            lines.append(f"  value_count {{ min: {feature.size} max: {feature.size} }}")
        else:
            dimensions = " ".join(f"dim {{ size: {size} }}" for size in feature.shape or (1,))
            lines += ["  presence { min_fraction: 1 min_count: 1 }", f"  shape {{ {dimensions} }}"]
        if values := (domains or {}).get(feature.name):
            lines += ["  string_domain {", *(f"    value: {_literal(value)}" for value in values), "  }"]
        lines.append("}")
    return "\n".join(lines) + "\n"
