"""Rowmill with no config against its peers: `python -m benchmarks.quality small|large|rows DATA_FOLDER [TABLE ...]`.

Each table is written as a CSV file for each split. Every tool is a process that starts from those files, and is scored
here from its predictions for the same test rows. The peers need `make build/peers/.ready`.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import metrics

from .large_tables import GROWING, LARGE
from .measure import ROWMILL, Measured, measure
from .problems import SMALL, Problem, deal

_HERE = Path(__file__).parent
_SUITES = {"small": SMALL, "large": LARGE, "rows": GROWING}
_METRICS = {"r2": metrics.r2_score, "auc": metrics.roc_auc_score, "accuracy": metrics.accuracy_score}
# A model that a gate refuses is scored like any other.
_REFUSED = 3


def run_peer(peer: str, folder: Path, label: str, metric: str, options: Sequence[object] = ()) -> Measured:
    """Runs a function of boosting.py. The output is its predictions, as JSON."""
    python = _HERE.parent / "build/peers/bin/python"
    return measure([python, _HERE / "boosting.py", peer, folder, label, metric, *options])


def _test_labels(problem: Problem, folder: Path) -> pandas.Series:
    return pandas.read_csv(folder / "test.csv", usecols=[problem.label])[problem.label]


def _result(problem: Problem, folder: Path, predictions: Any, process: Measured) -> dict[str, Any]:
    score = _METRICS[problem.metric](_test_labels(problem, folder), predictions)
    return {"score": score, **process.figures()}


def peer_result(peer: str, problem: Problem, folder: Path) -> dict[str, Any]:
    """Runs the peer, unless its result lies beside the folder."""
    kept = folder.with_suffix(f".{peer}.json")
    if not kept.exists():
        options = ["--rounds", problem.rounds, "--drop", *problem.drop, "--categories", *problem.categories]
        process = run_peer(peer, folder, problem.label, problem.metric, options)
        kept.write_text(json.dumps(_result(problem, folder, json.loads(process.output), process)))
    return json.loads(kept.read_text())


def run_options(problem: Problem, folder: Path) -> list[str]:
    """What `rowmill run` must be told of the table in `folder`."""
    options = ["--label", problem.label]
    if problem.drop:
        options += ["--set", f"data.drop={json.dumps(problem.drop)}"]
    if problem.metric == "r2" and pandas.api.types.is_integer_dtype(_test_labels(problem, folder)):
        options += ["--task", "regression"]  # A few whole numbers could as well be classes.
    return options


def rowmill_result(
    problem: Problem, folder: Path, settings: Sequence[str] = (), command: Path = ROWMILL
) -> dict[str, Any]:
    """The time is that of the whole `rowmill run`."""
    options = run_options(problem, folder)
    for setting in settings:
        options += ["--set", setting]
    with tempfile.TemporaryDirectory(prefix="rowmill-") as scratch:
        root, output = Path(scratch, "root"), Path(scratch, "predictions.csv")
        process = measure([command, "run", folder, "--root", root, *options], 0, _REFUSED)
        measure([command, "predict", "latest", folder / "test.csv", "--root", root, "--output", output])
        predictions = pandas.read_csv(output)
    if problem.metric == "auc":
        return _result(problem, folder, predictions.iloc[:, -1], process)
    return _result(problem, folder, predictions["prediction"], process)


def _compare(name: str, problem: Problem, work: Path, arguments: argparse.Namespace) -> pandas.DataFrame:
    """A row for each tool, with its mean score and times over the seeds."""
    results = []
    for seed in range(problem.seeds):
        folder = work / name
        if arguments.suite == "small":
            folder = work / f"{name}-{seed}"
        if not folder.exists():
            deal(problem, arguments.data, seed, folder)
        if arguments.only != "rowmill":
            results += [{"tool": peer, **peer_result(peer, problem, folder)} for peer in problem.peers]
        if arguments.only != "peers":
            results.append({"tool": "rowmill", **rowmill_result(problem, folder, arguments.set, arguments.rowmill)})
    return pandas.DataFrame(results).groupby("tool", sort=False).mean(numeric_only=True)


def _lead(scores: pandas.Series) -> float:
    """Rowmill's score less CatBoost's where that ran, and otherwise less the best peer's."""
    return scores["rowmill"] - scores.get("catboost", scores.drop("rowmill").max())


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=_SUITES, help="`rows` trains on ever larger samples of the flights")
    parser.add_argument("data", type=Path, help="holds the public data sets")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="by default, all of the suite")
    parser.add_argument("--keep", type=Path, help="keeps the CSV files and the peers' scores here, for later runs")
    parser.add_argument("--only", choices=["rowmill", "peers"])
    parser.add_argument("--rowmill", type=Path, default=ROWMILL, help="another installation's command")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="is passed to `rowmill run`")
    arguments = parser.parse_args()
    if not set(arguments.tables) <= set(_SUITES[arguments.suite]):
        parser.error(f"the tables are {', '.join(_SUITES[arguments.suite])}")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    problems = _SUITES[arguments.suite]
    leads = []
    with tempfile.TemporaryDirectory(prefix="rowmill-") as scratch:
        work = Path(arguments.keep or scratch, arguments.suite)
        for name in arguments.tables or problems:
            results = _compare(name, problems[name], work, arguments)
            cells = [name, problems[name].metric]
            for row in results.itertuples():
                cells.append(f"{row.Index} {row.score:.4f} in {row.seconds:.0f} s ({row.cpu_seconds:.0f} s of CPU)")
            if arguments.only is None:
                leads.append(_lead(results["score"]))
                cells.append(f"lead {leads[-1]:+.4f}")
            print(" | ".join(cells), flush=True)
    if leads:
        print(f"Lead: median {np.median(leads):+.4f}, mean {np.mean(leads):+.4f}, worst {min(leads):+.4f}")


if __name__ == "__main__":
    main()
