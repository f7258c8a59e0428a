"""Writes a table's features as a TensorFlow Metadata schema, without importing TensorFlow."""

from .examples import Table

_TYPES = {"float": "FLOAT", "int64": "INT", "bytes": "BYTES"}


def schema_text(table: Table) -> str:
    """The schema in text form. A feature that some row lacks has a count of values in place of a shape."""
    lines = []
    for feature in table.features:
        name = "".join(
            chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}" for byte in feature.name.encode()
        )
        lines += ["feature {", f'  name: "{name}"', f"  type: {_TYPES[feature.kind]}"]
        if any(split.missing is None or split.missing[feature.name] for split in table.splits.values()):
            lines.append(f"  value_count {{ min: {feature.size} max: {feature.size} }}")
        else:
            dimensions = " ".join(f"dim {{ size: {size} }}" for size in feature.shape or (1,))
            lines += ["  presence { min_fraction: 1 min_count: 1 }", f"  shape {{ {dimensions} }}"]
        lines.append("}")
    return "\n".join(lines) + "\n"
