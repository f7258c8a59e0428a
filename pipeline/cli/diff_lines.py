"""A comparison of two runs as lines, for `rowmill diff` and `rowmill reproduce`."""

from typing import Final

from ...components.system.wording import counted, format_list, format_number
from ..commands.diff import CodeChange, DataChange, NamesChange, RunComparison, WeightsChange
from ..config.dotted_keys import Changes, format_value
from ..display.text import aligned, change_lines

_SPAN_CHANGES: Final = ("removed", "added", "changed")


def comparison_lines(comparison: RunComparison) -> list[str]:
    """A section for each thing that was compared."""
    sections = {
        "Data": _data_lines(comparison["data"]),
        "Schema": _schema_lines(comparison["schema"]),
        "Inputs": _input_lines(comparison["inputs"]),
        "Config": change_lines(comparison["config"]),
        "Code": _code_lines(comparison["code"]),
        "Versions": change_lines(comparison["versions"]),
        "Metrics": _metric_lines(comparison["metrics"]),
        "Weights": weights_lines(comparison["weights"]),
    }
    lines = [" → ".join(comparison["runs"])]
    for heading, body in sections.items():
        if body is None:
            lines.append(f"{heading}: not there to compare")
        elif body:
            lines += [heading, *body]
        else:
            lines.append(f"{heading}: the same")
    return lines


# Each section below has no lines if nothing differs, and is None if the runs cannot be compared in it.


def _data_lines(data: DataChange) -> list[str] | None:
    if data["identical"] is None:
        return None
    lines = [f"  spans {verb}: {format_list(data['spans'][verb])}" for verb in _SPAN_CHANGES if data["spans"][verb]]
    rows = []
    for sign, input_files in (("-", data["removed"]), ("+", data["added"])):
        for file in input_files:
            rows.append((sign, file["path"], counted(file["bytes"], "byte"), f"sha256 {file['sha256'][:12]}"))
    lines += aligned(rows)
    if not rows and not data["identical"]:
        lines.append("  The same files, in another order or other splits.")
    return lines + change_lines({f"{split} rows": counts for split, counts in data["rows"].items()})


def _schema_lines(schema: dict[str, Changes] | None) -> list[str] | None:
    if schema is None:
        return None
    rows = []
    for column, changes in schema.items():
        for aspect, (old, new) in changes.items():
            if aspect == "values":
                parts = [f"{verb} {format_list(values)}" for verb, values in (("lost", old), ("gained", new)) if values]
                rows.append((column, "; ".join(parts)))
            elif aspect == "type" and new is None:
                rows.append((column, "removed"))
            elif aspect == "type" and old is None:
                rows.append((column, f"added, as {new}"))
            else:
                rows.append((column, f"{aspect} {format_value(old)} → {format_value(new)}"))
    return aligned(rows)


def _input_lines(inputs: NamesChange | None) -> list[str] | None:
    if inputs is None:
        return None
    return aligned([(name, verb) for verb in ("removed", "added") for name in inputs[verb]])


def _code_lines(code: dict[str, CodeChange]) -> list[str]:
    lines = []
    for key, change in code.items():
        lines += change_lines({key: change["sha256"]})
        lines += [f"    {line}" for line in change["diff"]]
    return lines


def _metric_lines(metrics: Changes) -> list[str] | None:
    if not metrics:
        return None
    rows = []
    for key, (old, new) in metrics.items():
        row = [key.replace(".", " ", 1), format_number(old), "→", format_number(new)]
        if old is not None and new is not None:
            row.append(f"{new - old:+.4g}")
        rows.append(row)
    return aligned(rows)


def weights_lines(weights: WeightsChange | None) -> list[str] | None:
    """How far each layer has moved. No lines if the weights are identical, and None if a run has none."""
    if weights is None:
        return None
    if weights["identical"]:
        return []
    if weights["layers"] is None:
        return ["  They differ. By how much is unknown, as the files of one run are gone."]
    rows = []
    for name, layer in weights["layers"].items():
        if "shapes" in layer:
            rows.append([name, "shapes " + " → ".join(map(format_value, layer["shapes"]))])
            continue
        share = ""
        if layer["relative"] is not None:
            share = f"{100 * layer['relative']:.3g}% of its size"
        rows.append([name, f"moved {layer['distance']:.4g}", share, f"one weight by at most {layer['largest']:.4g}"])
    if weights["distance"]:
        rows.append(["in all", f"moved {weights['distance']:.4g}"])
    return aligned(rows)
