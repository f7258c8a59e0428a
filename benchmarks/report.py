"""Turns the benchmark's measurements into Markdown tables and a chart."""

import operator
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

SHAPES = ("floats", "clicks")
STORED_AS = ("quoted", "gzip", "Windows-1252")
_PREPARING = ("ExampleGen", "StatisticsGen", "Transform")
_STEPS = ("start", *_PREPARING, "Trainer", "Evaluator")
_COMPARISONS = {"≤": operator.le, "≥": operator.ge, ">": operator.gt}
_VERDICTS = {True: "yes", False: "**no**"}

Results = dict[str, Any]


class Target(NamedTuple):
    """There is one limit for all the figures, or one for each."""

    what: str
    figures: list[float]
    sign: str
    limits: list[float]


def _ratios(results: Results, name: str, other: str) -> list[float]:
    """Of the seconds, for each generated table."""
    return [results[f"{shape}/{name}"]["seconds"] / results[f"{shape}/{other}"]["seconds"] for shape in SHAPES]


def _real_targets(results: Results) -> Iterator[Target]:
    tables = results["real"].values()
    seconds = sum(table["rowmill"]["seconds"] for table in tables)
    peer_seconds = sum(table["careful"]["seconds"] for table in tables)
    yield Target("Whole runs on the real tables ÷ Polars with the careful peer", [seconds / peer_seconds], "≤", [1.5])
    leads = [table["rowmill"]["score"] - table["careful"]["score"] for table in tables]
    yield Target("Their mean lead in score", [sum(leads) / len(leads)], ">", [0])


def _race_targets(results: Results) -> Iterator[Target]:
    leads = []
    peaks = []
    preparing = []
    for shape in SHAPES:
        run = results[f"{shape}/run"]
        leads.append(run["auc"] - results[f"{shape}/peer"]["auc"])
        peaks.append(run["peak_bytes"] / 1e9)
        preparing.append(sum(run["steps"][step][0] for step in _PREPARING) / results[f"{shape}/parse"]["seconds"])
    yield Target("A whole run ÷ Polars with LightGBM", _ratios(results, "run", "peer"), "≤", [0.5])
    yield Target("Its lead in test AUC", leads, ">", [0])
    yield Target("Its peak memory, in GB", peaks, "≤", [2])
    yield Target("A `quick` run ÷ Polars with LightGBM", _ratios(results, "quick", "peer"), "≤", [0.33])
    yield Target("ExampleGen, StatisticsGen and Transform ÷ pyarrow's parse", preparing, "≤", [2.5, 5])
    yield Target("`predict` ÷ `convert`", _ratios(results, "predict", "convert"), "≤", [2])
    yield Target("`evaluate` ÷ `predict`", _ratios(results, "evaluate", "predict"), "≤", [1.2])
    rates = {way: by_unit["a second"] for way, by_unit in results["feeding"].items()}
    yield Target("Million rows a second that the Trainer can read", [rates["trainer"] / 1e6], "≥", [8])
    yield Target("`pipeline.dataset`'s rate ÷ that", [rates["dataset"] / rates["trainer"]], "≥", [0.9])


def _wide_targets(results: Results) -> Iterator[Target]:
    widest = results["2000 columns/run"]
    yield Target("Peak memory on 2,000 columns of 600 rows, in GB", [widest["peak_bytes"] / 1e9], "≤", [2])
    yield Target("That run ÷ one on 200 columns", [widest["seconds"] / results["200 columns/run"]["seconds"]], "≤", [3])


def _large_targets(results: Results) -> Iterator[Target]:
    cached = [results[f"{size}/cached"]["seconds"] / results["import TFX"]["seconds"] for size in ("5 MB", "10 GB")]
    yield Target("A cached run on 5 MB and on 10 GB ÷ importing TFX", cached, "≤", [0.5])
    yield Target("Peak memory on 10 GB, in GB", [results["10 GB/run"]["peak_bytes"] / 1e9], "≤", [2])


def _storage_targets(results: Results) -> Iterator[Target]:
    for way in STORED_AS:
        ratios = _ratios(results, f"{way} file", "plain file")
        yield Target(f"`convert` of a {way} file ÷ a plain one", ratios, "≤", [1.5])
    runs = [results[f"{shape}/gzip root"] for shape in SHAPES]
    sizes = [run["root_bytes"] / run["bytes"] for run in runs]
    yield Target("The root's size with `data.compression: gzip` ÷ the CSV's", sizes, "≤", [1.2, 1.6])
    yield Target("A `quick` run with that ÷ one without", _ratios(results, "gzip root", "plain root"), "≤", [1.15])


# By the last result that each part records.
_TARGETS = {
    "real": _real_targets,
    "clicks/convert": _race_targets,
    "2000 columns/run": _wide_targets,
    "import TFX": _large_targets,
    "clicks/Windows-1252 file": _storage_targets,
}


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def _target_row(target: Target) -> list[str]:
    limits = target.limits * len(target.figures)
    are_met = map(_COMPARISONS[target.sign], target.figures, limits)
    return [
        target.what,
        ", ".join(f"{figure:.3g}" for figure in target.figures),
        f"{target.sign} {', '.join(map(str, target.limits))}",
        ", ".join(_VERDICTS[bool(is_met)] for is_met in are_met),
    ]


def _real_row(name: str, table: Results) -> list[str]:
    tools = [table[tool] for tool in ("default", "careful", "rowmill")]
    return [name, table["metric"], *(f"{tool['score']:.3f} in {tool['seconds']:.0f} s" for tool in tools)]


def _measured_row(name: str, run: Results) -> list[str]:
    row = [name.replace("/", ", "), f"{run['seconds']:.1f}", f"{run['peak_bytes'] / 1e9:.1f}", ""]
    if "auc" in run:
        row[-1] = f"{run['auc']:.3f}"
    if set(_STEPS) <= set(run["steps"]):
        return row + [f"{run['steps'][step][0]:.1f}" for step in _STEPS]
    return row + [""] * len(_STEPS)


def _chart(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 3.4), layout="constrained")
    for axes, shape in zip(figure.subplots(2, sharex=True), SHAPES, strict=True):
        runs = [results[f"{shape}/{name}"] for name in ("peer", "run", "quick")]
        names = ["Polars + LightGBM", "Rowmill", "Rowmill, quick"]
        bars = axes.barh(names, [run["seconds"] for run in runs], color=["#a8adb3", "#1f6fb2", "#1f6fb2"])
        labels = [f"{run['seconds']:.0f} s, {run['peak_bytes'] / 1e9:.1f} GB, AUC {run['auc']:.3f}" for run in runs]
        axes.bar_label(bars, labels, padding=4)
        axes.set_title(f"{runs[0]['bytes'] / 1e9:.2g} GB of generated {shape}", loc="left", fontsize=10)
        axes.margins(x=0.42)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Seconds from the CSV to a trained and scored model")
    figure.savefig(path, dpi=110)


def write_report(results: Results, folder: Path) -> str:
    """Writes report.md, and performance.png if the race was run."""
    targets = [target for last, of_part in _TARGETS.items() if last in results for target in of_part(results)]
    tables = [_table(["", "Measured", "Target", "Met"], map(_target_row, targets))]
    real = results.get("real", {})
    if real:
        rows = [_real_row(name, table) for name, table in real.items()]
        tables.append(_table(["Table", "Metric", "LightGBM", "Careful peer", "Rowmill"], rows))
    runs = {name: table["rowmill"] for name, table in real.items()}
    runs |= {name: run for name, run in results.items() if "seconds" in run}
    rows = [_measured_row(name, run) for name, run in runs.items()]
    tables.append(_table(["", "Seconds", "Peak GB", "AUC", *_STEPS], rows))
    if "clicks/convert" in results:
        _chart(results, folder / "performance.png")
    text = "\n\n".join(tables) + "\n"
    (folder / "report.md").write_text(text)
    return text
