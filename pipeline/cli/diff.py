"""`rowmill diff`."""

from typing import TYPE_CHECKING, Final

from ...components.system.wording import counted, listing, number
from ..config.settings import Changes, spelled
from ..display.text import aligned, pairs_lines
from .flags import Flags, Result, RunId, on_store

if TYPE_CHECKING:
    from ..commands.diff import Comparison, DataChange, WeightsChange

_SPAN_CHANGES: Final = ("removed", "added", "changed")


@on_store
def diff(flags: Flags, first: RunId, second: RunId) -> Result:
    """Compares two runs: data, schema, config, code, versions, metrics and weights."""
    from ..commands.diff import compare
    from ..store.runs import find_run

    store = flags.store()
    found = compare(find_run(first, store), find_run(second, store))
    return Result(found, _lines(found))


def weights_lines(weights: "WeightsChange") -> list[str]:
    if weights["identical"]:
        return []
    if weights["layers"] is None:
        return ["  They differ. By how much is unknown, as the files of one run are gone."]
    rows = []
    for name, layer in weights["layers"].items():
        if "shapes" in layer:
            rows.append([name, "shapes " + " → ".join(map(spelled, layer["shapes"]))])
            continue
        share = "" if layer["relative"] is None else f"{100 * layer['relative']:.3g}% of its size"
        rows.append([name, f"moved {layer['distance']:.4g}", share, f"one weight by at most {layer['largest']:.4g}"])
    return aligned([*rows, *([["in all", f"moved {weights['distance']:.4g}"]] if weights["distance"] else [])])


def _schema_lines(schema: dict[str, Changes]) -> list[str]:
    rows = []
    for name, changed in schema.items():
        for aspect, (old, new) in changed.items():
            if aspect == "values":
                parts = [f"{verb} {listing(values)}" for verb, values in (("lost", old), ("gained", new)) if values]
                rows.append((name, "; ".join(parts)))
            elif aspect == "type" and None in (old, new):
                rows.append((name, f"added, as {new}" if new else "removed"))
            else:
                rows.append((name, f"{aspect} {spelled(old)} → {spelled(new)}"))
    return aligned(rows)


def _data_lines(data: "DataChange") -> list[str]:
    rows = [
        (sign, file["path"], counted(file["bytes"], "byte"), f"sha256 {file['sha256'][:12]}")
        for sign, own in (("-", data["removed"]), ("+", data["added"]))
        for file in own
    ]
    lines = aligned(rows) or ([] if data["identical"] else ["  The same files, in another order or other splits."])
    if rows and data["identical"] is None:
        lines.append("  The two runs hashed in different ways, so the bytes may be the same. `lineage FILE` tells.")
    spans = [f"  spans {verb}: {listing(names)}" for verb in _SPAN_CHANGES if (names := data["spans"][verb])]
    return spans + lines + pairs_lines({f"{split} rows": counts for split, counts in data["rows"].items()})


def _lines(found: "Comparison") -> list[str]:
    metrics = [
        (key.replace(".", " ", 1), number(old), "→", number(new), "" if None in (old, new) else f"{new - old:+.4g}")
        for key, (old, new) in found["metrics"].items()
    ]
    code = [
        line
        for key, file in found["code"].items()
        for line in (*pairs_lines({key: file["sha256"]}), *(f"    {line}" for line in file["diff"]))
    ]
    sections = {
        "Data": None if found["data"]["identical"] is None else _data_lines(found["data"]),
        "Schema": None if found["schema"] is None else _schema_lines(found["schema"]),
        "Config": pairs_lines(found["config"]),
        "Code": code,
        "Versions": pairs_lines(found["versions"]),
        "Metrics": aligned(metrics) or None,
        "Weights": None if found["weights"] is None else weights_lines(found["weights"]),
    }
    lines = [" → ".join(found["runs"])]
    for heading, body in sections.items():
        lines += [heading, *body] if body else [f"{heading}: {'not there to compare' if body is None else 'the same'}"]
    return lines
