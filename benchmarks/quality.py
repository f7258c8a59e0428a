"""Rowmill with no config against default CatBoost and LightGBM: `python -m benchmarks.quality DATA_FOLDER [TABLE ...]`.

The peers train on the rows that Rowmill gets for training and eval. All are scored here, from their predictions for
the same test rows. It needs `make build/peers/.ready`.
"""

import argparse
import gc
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import metrics

from rowmill import pipeline

from .problems import CHOOSING, HELD_BACK, Problem, deal

_HERE = Path(__file__).parent


def peer_answers(folder: Path, label: str, metric: str, *peers: str) -> dict[str, Any]:
    command = [_HERE.parent / "build/peers/bin/python", _HERE / "boosting.py", folder, label, metric, *peers]
    return json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)


def _without_eval(data: Path) -> Path:
    """A folder whose train.csv has the eval rows too. Rowmill would hold out an eval file, and the peers do not."""
    (joined := data.with_name("joined")).mkdir()
    eval_rows = (data / "eval.csv").read_bytes().partition(b"\n")[2]
    (joined / "train.csv").write_bytes((data / "train.csv").read_bytes() + eval_rows)
    shutil.copy(data / "test.csv", joined)
    return joined


def compare(problem: Problem, table: pandas.DataFrame, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        (data := Path(folder, "data")).mkdir()
        deal(problem, table, seed, data)
        model = {"task": "regression"} if problem.metric == "r2" else {}
        config = {"data": {"path": _without_eval(data), "label": problem.label}, "model": model}
        run, test = pipeline.run(config, Path(folder, "root"), "Trainer"), pandas.read_csv(data / "test.csv")
        answers = peer_answers(data, problem.label, problem.metric)
        answers["rowmill"] = pipeline.predict(run, test).iloc[:, -1]
    score = metrics.r2_score if problem.metric == "r2" else metrics.roc_auc_score
    scores = {name: score(test[problem.label], own) for name, own in answers.items()}
    return scores | {"rows": len(table) - len(test), "seconds": run.steps[-1]["seconds"]}


def main() -> None:
    gc.set_threshold(200_000, 20, 100)  # As the command does.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the public data sets")
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(CHOOSING | HELD_BACK)}")
    arguments = parser.parse_args()
    for title, problems in (("Tables that did not choose the defaults", HELD_BACK), ("Tables that did", CHOOSING)):
        leads = []
        print(f"\n{title}:\n\n| Table | Rows | Metric | Seeds | LightGBM | CatBoost | Rowmill | Lead | Trainer |")
        print("| --- " * 9 + "|")
        for name in (name for name in problems if name in (arguments.tables or problems)):
            table, problem = problems[name].read(arguments.folder), problems[name]
            mean = pandas.DataFrame(compare(problem, table, seed) for seed in range(problem.seeds)).mean()
            leads.append(mean.rowmill - mean.catboost)
            cells = [name, f"{mean.rows:,.0f}", {"r2": "R²", "auc": "AUC"}[problem.metric], problem.seeds]
            cells += [f"{mean[tool]:.3f}" for tool in ("lightgbm", "catboost", "rowmill")]
            print("|", " | ".join(map(str, [*cells, f"{leads[-1]:+.3f}", f"{mean.seconds:.0f} s"])), "|", flush=True)
        if leads:
            print(f"\nLead over CatBoost: {np.mean(leads):+.4f} on average, and {min(leads):+.4f} at the least.")


if __name__ == "__main__":
    main()
