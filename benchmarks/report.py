"""Turns the benchmark's measurements into Markdown tables and a chart."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

SHAPES, SPELLINGS = ("floats", "clicks"), ("quoted", "gzip", "Windows-1252")
_PREPARING = ("ExampleGen", "StatisticsGen", "Transform")
_STEPS = ("start", *_PREPARING, "Trainer", "Evaluator")
Target = tuple[str, str, list[float], list[float]]  # What is compared, ≤ or ≥, the figures, and their limits.


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def _targets(results: dict[str, Any]) -> Iterator[Target]:
    def ratio(one: str, other: str, key: str = "seconds") -> float:
        return results[one][key] / results[other][key]

    def both(one: str, other: str) -> list[float]:
        return [ratio(f"{shape}/{one}", f"{shape}/{other}") for shape in SHAPES]

    if "floats/run" in results:
        runs, packed = ([results[f"{shape}/{name}"] for shape in SHAPES] for name in ("run", "gzip root"))
        yield "The whole graph's time, against Polars and LightGBM", "≤", both("run", "peer"), [0.5]
        yield "Its test AUC", "≥", [run["auc"] for run in runs], [0.917, 0.803]
        yield "Its peak memory, in GB", "≤", [run["peak_bytes"] / 1e9 for run in runs], [2]
        preparing = [sum(run["steps"][step][0] for step in _PREPARING) for run in runs]
        slower = [own / results[f"{shape}/parse"]["seconds"] for own, shape in zip(preparing, SHAPES, strict=True)]
        yield "ExampleGen, StatisticsGen and Transform, against pyarrow's parse", "≤", slower, [2.5, 5]
        yield "`predict`, against `convert`", "≤", both("predict", "convert"), [3]
        yield "`evaluate`, against `predict`", "≤", both("evaluate", "predict"), [1.2]
        for spelling in SPELLINGS:
            yield f"`convert` of a {spelling} file, against a plain one", "≤", both(spelling, "convert"), [1.5]
        sizes = [run["root_bytes"] / run["bytes"] for run in packed]
        yield "The root's size with `data.compression: gzip`, against the CSV's", "≤", sizes, [1.2, 1.6]
        yield "The time with it, against without", "≤", both("gzip root", "run"), [1.15]
        on_two = [rates for cores, rates in results["feeding"].items() if int(cores) <= 2][-1]
        trainer_rate = on_two["trainer"]["a second"]
        yield "`input_fn` on 2 cores, in million rows a second", "≥", [trainer_rate / 1e6], [8]
        yield "`pipeline.dataset`'s rate, against that", "≥", [on_two["dataset"]["a second"] / trainer_rate], [0.9]
    if "wide/2000" in results:
        yield "2,000 columns' time, against 200", "≤", [ratio("wide/2000", "wide/200")], [3]
        yield "Their peak memory, in GB", "≤", [results["wide/2000"]["peak_bytes"] / 1e9], [2]
    if "10 GB/cached" in results:
        yield "A cached run on 10 GB, against one on 5 MB", "≤", [ratio("10 GB/cached", "5 MB/cached")], [1.25]
        yield "Peak memory on 10 GB, in GB", "≤", [results["10 GB/run"]["peak_bytes"] / 1e9], [2]


def _judged(target: Target) -> list[str]:
    text, sign, figures, limits = target
    pairs = zip(figures, limits * len(figures), strict=False)
    met = ("yes" if (figure >= limit if sign == "≥" else figure <= limit) else "**no**" for figure, limit in pairs)
    return [text, ", ".join(f"{one:.3g}" for one in figures), f"{sign} {', '.join(map(str, limits))}", ", ".join(met)]


def _measured(results: dict[str, Any]) -> str:
    def row(name: str, run: dict[str, Any]) -> list[str]:
        steps = [f"{run['steps'][step][0]:.1f}" if "training" in run else "" for step in _STEPS]
        auc = f"{run['auc']:.3f}" if "auc" in run else ""
        return [name.replace("/", ", "), f"{run['seconds']:.1f}", f"{run['peak_bytes'] / 1e9:.1f}", auc, *steps]

    rows = (row(name, run) for name, run in results.items() if name != "feeding")
    return _table(["", "Seconds", "Peak GB", "AUC", *_STEPS], rows)


def _chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 2.8), layout="constrained")
    for axes, shape in zip(figure.subplots(2, sharex=True), SHAPES, strict=True):
        runs = [results[f"{shape}/{name}"] for name in ("peer", "run")]
        bars = axes.barh(
            ["Polars + LightGBM", "Rowmill"], [one["seconds"] for one in runs], color=["#a8adb3", "#1f6fb2"]
        )
        said = [f"{one['seconds']:.0f} s, {one['peak_bytes'] / 1e9:.1f} GB, AUC {one['auc']:.3f}" for one in runs]
        axes.bar_label(bars, said, padding=4)
        axes.set_title(f"{runs[0]['bytes'] / 1e9:.2g} GB of {shape}", loc="left", fontsize=10)
        axes.margins(x=0.42)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Seconds from the CSV to a trained and scored model")
    figure.savefig(path, dpi=110)


def write_report(results: dict[str, Any], folder: Path) -> str:
    """Writes report.md, and performance.png if the race was run."""
    tables = [_table(["", "Measured", "Target", "Met"], map(_judged, _targets(results))), _measured(results)]
    if "floats/run" in results:
        rows = []
        for cores, by_way in results["feeding"].items():
            rows += [[str(cores), way, f"{rates['a second']:,.0f}"] for way, rates in by_way.items()]
        tables.append(_table(["Cores", "Fed by", "Rows a second"], rows))
        _chart(results, folder / "performance.png")
    (folder / "report.md").write_text(text := "\n\n".join(tables) + "\n")
    return text
