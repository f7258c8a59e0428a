"""Compares Rowmill with no config to scikit-learn on identical splits: `python -m benchmarks.quality DATA_FOLDER`.

Each seed deals the rows 80:10:10 into train.csv, eval.csv and test.csv. scikit-learn trains on the same rows as
Rowmill, and is told which columns are ids, categories and dates. As Rowmill also looks at the eval rows, to stop,
boosting is run once more with those added. All are scored here, from their predictions.
"""

import argparse
import gc
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import compose, datasets, ensemble, impute, linear_model, metrics, preprocessing
from sklearn.pipeline import make_pipeline

from rowmill import pipeline


@dataclass(frozen=True)
class Problem:
    read: Callable[[Path], pandas.DataFrame]
    label: str
    metric: str
    seeds: int = 5
    codes: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()


def _file(name: str, **options: Any) -> Callable[[Path], pandas.DataFrame]:
    def read(folder: Path) -> pandas.DataFrame:
        table = pandas.read_csv(folder / name, **options)
        return table.add_prefix("col") if "header" in options else table

    return read


def _bundled(load: Any) -> Callable[[Path], pandas.DataFrame]:
    return lambda _: load(as_frame=True).frame


AVERAGED = {
    "california_housing": Problem(_file("california_housing.csv.gz"), "median_house_value", "r2"),
    "adult": Problem(_file("adult.data.gz", header=None, skipinitialspace=True, na_values="?"), "col14", "auc"),
    "titanic": Problem(_file("titanic_train.csv"), "Survived", "auc", ids=("PassengerId", "Name", "Ticket", "Cabin")),
    "winequality-red": Problem(_file("winequality-red.csv", sep=";"), "quality", "r2"),
    "walmart_train": Problem(
        _file("walmart_train.csv.gz"), "Weekly_Sales", "r2", 1, ("Store", "Dept"), dates=("Date",)
    ),
    "penguins": Problem(_file("penguins.csv"), "species", "accuracy"),
}
FURTHER = {
    "mnist_test_10k": Problem(_file("mnist_test_10k.csv.gz", header=None), "col0", "accuracy", 1),
    "diabetes": Problem(_bundled(datasets.load_diabetes), "target", "r2"),
    "breast_cancer": Problem(_bundled(datasets.load_breast_cancer), "target", "auc"),
}


def _score(problem: Problem, truth: Any, predicted: Any, probability: Any) -> float:
    if problem.metric == "auc":
        return metrics.roc_auc_score(truth, probability)
    return (metrics.r2_score if problem.metric == "r2" else metrics.accuracy_score)(truth, predicted)


def _peers(problem: Problem, known: pandas.DataFrame, test: pandas.DataFrame, seed: int) -> dict[str, float]:
    def prepared(table: pandas.DataFrame) -> pandas.DataFrame:
        table = table.drop(columns=[problem.label, *problem.ids]).astype(dict.fromkeys(problem.codes, str))
        for name in problem.dates:
            days = pandas.to_datetime(table.pop(name))
            table[name], table[f"{name} day of year"] = days.astype("int64") / 1e9, days.dt.dayofyear
        return table.astype(dict.fromkeys(table.select_dtypes(bool), float))

    inputs = prepared(known)
    texts, numbers = list(inputs.select_dtypes(object)), list(inputs.select_dtypes("number"))
    is_regression = problem.metric == "r2"
    boosting = ensemble.HistGradientBoostingRegressor if is_regression else ensemble.HistGradientBoostingClassifier
    ordinal = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    scaled = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    models = {
        "linear": make_pipeline(
            compose.make_column_transformer(
                (preprocessing.OneHotEncoder(handle_unknown="ignore"), texts), (scaled, numbers)
            ),
            linear_model.Ridge() if is_regression else linear_model.LogisticRegression(max_iter=1000),
        ),
        "boosting": make_pipeline(
            compose.make_column_transformer((ordinal, texts), ("passthrough", numbers)),
            boosting(categorical_features=list(range(len(texts))) or None, random_state=seed),
        ),
    }
    scores = {}
    for name, model in models.items():
        model.fit(inputs, known[problem.label])
        probability = None if is_regression else model.predict_proba(prepared(test))[:, -1]
        scores[name] = _score(problem, test[problem.label], model.predict(prepared(test)), probability)
    return scores


def compare(problem: Problem, table: pandas.DataFrame, seed: int) -> dict[str, float]:
    places = np.random.default_rng(seed).permutation(len(table)) / len(table)
    parts = {
        "train": table[places < 0.8],
        "eval": table[(places >= 0.8) & (places < 0.9)],
        "test": table[places >= 0.9],
    }
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        (data := Path(folder, "data")).mkdir()
        for name, part in parts.items():
            part.to_csv(data / f"{name}.csv", index=False)
        task = {"task": "regression"} if problem.metric == "r2" else {}
        run = pipeline.run(
            {"data": {"path": data, "label": problem.label}, "model": task}, Path(folder, "root"), "Trainer"
        )
        answers = pipeline.predict(run, parts["test"])
    ours = _score(problem, parts["test"][problem.label], answers["prediction"], answers.iloc[:, -1])
    same, more = (_peers(problem, table[places < share], parts["test"], seed) for share in (0.8, 0.9))
    return same | {"Rowmill": ours, "boosting with the eval rows": more["boosting"]}


def main() -> None:
    gc.set_threshold(200_000, 20, 100)  # As the command does.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the public data sets")
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"any of {', '.join(AVERAGED | FURTHER)}; default: all")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, leads = parser.parse_args(), {}
    print(
        "| Data | Metric | Seeds | Linear | Boosting | Rowmill | Boosting with eval rows | Lead |\n"
        + "| --- " * 8
        + "|"
    )
    for name in arguments.sets or AVERAGED | FURTHER:
        problem = (AVERAGED | FURTHER)[name]
        table, seeds = problem.read(arguments.folder), range(arguments.first_seed, arguments.first_seed + problem.seeds)
        means = list(pandas.DataFrame(compare(problem, table, seed) for seed in seeds).mean())
        leads[name] = means[2] - means[1]
        cells = [name, problem.metric, problem.seeds, *(f"{mean:.3f}" for mean in means), f"{leads[name]:+.3f}"]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if set(AVERAGED) <= set(leads):
        own = [leads[name] for name in AVERAGED]
        print(
            f"\nLead over boosting on the first six: {np.mean(own):+.3f} on average, and {min(own):+.3f} at the least."
        )


if __name__ == "__main__":
    main()
