"""Turns the benchmark's measurements into Markdown tables and a chart."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .measure import STEPS

_STEPS = [step for step in STEPS if step != "Tuner"]
_SHAPES = ("floats", "clicks", "pixels")
_TOOLS = {
    "stock": "Stock CsvExampleGen (GZIP)",
    "ray": "Ray Data",
    "pandas": "pandas loop",
    "gzip": "Rowmill, GZIP",
    "one_worker": "Rowmill, 1 worker",
    "rowmill": "Rowmill",
    "arrow": "pyarrow parsing alone, whole file",
    "arrow_ranges": "pyarrow parsing alone, in ranges",
}
_GRAPHS = {
    "stock": "Stock TFX, floats",
    "1 GB": "floats",
    "sorted": "floats, sorted by label",
    "10 GB": "floats",
    "default": "floats, default model, earlier steps cached",
    "clicks": "clicks",
    "pixels": "pixels, packed",
    "ids": "floats and a distinct text in every row",
}


def _rate(run: dict[str, Any]) -> float:
    return run["bytes"] / 1e6 / run["seconds"]


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def _targets(results: dict[str, Any]) -> Iterator[tuple[str, float, str, float]]:
    """What was compared, the figure, and its limit."""

    def faster(one: str, other: str) -> float:
        return _rate(results[one]) / _rate(results[other])

    def ratio(key: str, one: str, other: str) -> float:
        return results[one][key] / results[other][key]

    for shape in _SHAPES[:2] if "floats/rowmill" in results else ():
        for text, one, other, least in (
            ("against stock", "rowmill", "stock", 100),
            ("against the pandas loop", "rowmill", "pandas", 30),
            ("against pyarrow parsing the whole file", "rowmill", "arrow", 0.55),
            ("against pyarrow parsing in ranges", "rowmill", "arrow_ranges", 0.55),
            ("with GZIP against stock", "gzip", "stock", 40),
            ("with 2 workers against 1", "rowmill", "one_worker", 1.7),
        ):
            yield f"`convert` {shape} {text}", faster(f"{shape}/{one}", f"{shape}/{other}"), "≥", least
    if "unclosed_quote" in results:
        yield "Refusing an unclosed quote in 1 GB: seconds", results["unclosed_quote"]["seconds"], "≤", 10
        yield "Refusing an unclosed quote in 1 GB: peak GB", results["unclosed_quote"]["peak_bytes"] / 1e9, "≤", 1
    if "graph/10 GB" in results:
        yield "Whole graph on 10 GB against stock", faster("graph/10 GB", "graph/stock"), "≥", 50
        yield "Test AUC at 10 GB", results["graph/10 GB"]["test"]["auc"], "≥", 0.88
        yield "Peak memory, 10 GB against 1 GB", ratio("peak_bytes", "graph/10 GB", "graph/1 GB"), "≤", 1.25
        yield "Time, 10 GB against 1 GB", ratio("seconds", "graph/10 GB", "graph/1 GB"), "≤", 11
        # The default model's run finds the steps before the Trainer cached, so their time is added to it.
        earlier = ("ExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "Transform")
        saved = sum(results["graph/10 GB"]["steps"][s][0] - results["graph/default"]["steps"][s][0] for s in earlier)
        whole = (results["graph/default"]["seconds"] + saved) / results["graph/10 GB"]["seconds"]
        yield "Time with the default model against the 64×64 MLP, 10 GB", whole, "≤", 2
        peak = max(results[f"graph/{name}"]["peak_bytes"] for name in _GRAPHS if name != "stock")
        yield "Highest peak of all Rowmill's graphs, GB", peak / 1e9, "≤", 4
        shuffled, in_order = (results[f"graph/{name}"]["test"]["accuracy"] for name in ("1 GB", "sorted"))
        yield "Points of test accuracy between sorted and random order", 100 * abs(shuffled - in_order), "≤", 1
    if rates := results.get("feeding"):
        yield "`input_fn` against parsing each record", rates["input_fn"] / rates["per_record"], "≥", 200
        yield "`fit` from `input_fn` against arrays", rates["fit_input_fn_64x64"] / rates["fit_arrays_64x64"], "≥", 0.8
    if "start/import" in results:
        for name, text, most in (
            ("first", "Penguins, first run", 4),
            ("cached", "Penguins, cached", 1.5),
            ("help", "`--help`", 0.1),
        ):
            yield f"{text}, against `import tfx.v1`", ratio("seconds", f"start/{name}", "start/import"), "≤", most


def _conversions(results: dict[str, Any]) -> str:
    def cell(run: dict[str, Any]) -> str:
        return f"{_rate(run):.3g} MB/s, {run['peak_bytes'] / 1e9:.1f} GB"

    rows = (
        [name, *(cell(results[f"{shape}/{tool}"]) for shape in _SHAPES)]
        for tool, name in _TOOLS.items()
        if f"floats/{tool}" in results
    )
    return _table(["Rate and peak memory", *_SHAPES], rows)


def _graphs(results: dict[str, Any]) -> str:
    times, steps = [], []
    for key, name in _GRAPHS.items():
        run = results[f"graph/{key}"]
        title = f"{name}, {run['bytes'] / 1e9:.2g} GB"
        score = ", ".join(f"{metric} {value:.3f}" for metric, value in run.get("test", {}).items() if metric != "loss")
        training = (
            f"{run['training']['rows_per_second']:,.0f} ({run['training']['bottleneck']})" if "training" in run else ""
        )
        times.append(
            [title, f"{run['seconds']:.0f}", f"{_rate(run):.3g}", f"{run['peak_bytes'] / 1e9:.2f}", score, training]
        )
        cells = [run["steps"].get(step) for step in ("start", *_STEPS)]
        steps.append(
            [
                title,
                *(
                    f"{cell[0]:.0f} s" + (f", {cell[1] / 1e9:.1f} GB" if cell[1] else "") if cell else ""
                    for cell in cells
                ),
            ]
        )
    header = ["Whole graph", "Seconds", "MB/s", "Peak GB", "Test", "Training rows/s (limit)"]
    return _table(header, times) + "\n\n" + _table(["Step by step", "Start", *_STEPS], steps)


def _feeding(rates: dict[str, float]) -> str:
    names = {
        "per_record": "`parse_single_example` for each record, then batch",
        "input_fn": "Rowmill's `input_fn` alone",
    }
    for key, model in (("64x64", "64×64 MLP"), ("default", "default MLP")):
        names |= {
            f"fit_input_fn_{key}": f"`fit`, {model}, from `input_fn`",
            f"fit_arrays_{key}": f"`fit`, {model}, from arrays",
        }
    return _table(["Feeding the model", "Rows/s"], ([name, f"{rates[key]:,.0f}"] for key, name in names.items()))


def _chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    tools = [tool for tool in _TOOLS if f"floats/{tool}" in results]
    figure = Figure((10, 3.2), layout="constrained")
    for axes, shape in zip(figure.subplots(1, 3, sharex=True, sharey=True), _SHAPES, strict=True):
        colours = ["#1f6fb2" if "Rowmill" in _TOOLS[tool] else "#a8adb3" for tool in tools]
        bars = axes.barh(
            [_TOOLS[tool] for tool in tools], [_rate(results[f"{shape}/{tool}"]) for tool in tools], color=colours
        )
        axes.bar_label(bars, fmt="%.3g", padding=3)
        axes.set(title=shape, xlabel="MB of CSV a second")
        axes.margins(x=0.15)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def write_report(results: dict[str, Any], folder: Path) -> str:
    """Writes report.md, and performance.png if conversions were measured."""
    rows = (
        [
            text,
            f"{figure:.3g}",
            f"{sign} {limit}",
            "yes" if (figure >= limit if sign == "≥" else figure <= limit) else "**no**",
        ]
        for text, figure, sign, limit in _targets(results)
    )
    tables = [_table(["Comparison", "Measured", "Target", "Met"], rows)]
    if "floats/rowmill" in results:
        tables.append(_conversions(results))
        _chart(results, folder / "performance.png")
    if "graph/10 GB" in results:
        tables.append(_graphs(results))
    if "feeding" in results:
        tables.append(_feeding(results["feeding"]))
    if "start/import" in results:
        names = {
            "import": "`import tfx.v1`",
            "first": "Penguins, first run",
            "cached": "Penguins, cached",
            "help": "`--help`",
        }
        tables.append(
            _table(
                ["Starting", "Seconds"],
                ([name, f"{results[f'start/{key}']['seconds']:.2g}"] for key, name in names.items()),
            )
        )
    (folder / "report.md").write_text(text := "\n\n".join(tables) + "\n")
    return text
