"""The quality benchmark's peers: `python benchmarks/boosting.py PEER FOLDER LABEL METRIC`.

A peer learns from FOLDER's train.csv and eval.csv, if there is one, and prints its predictions for test.csv as JSON.
Polars reads the files. This runs in the environment that peers.txt lists.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import polars as pl

_INFERRED_ROWS = 20_000
_RANK = 10
_ALS_SWEEPS = 15
_BIAS_PENALTY = 5.0
# The one that scores best on the eval rows is used.
_FACTOR_PENALTIES = (30.0, 60.0, 120.0, 240.0)


@dataclass
class Task:
    known: pandas.DataFrame
    labels: pandas.Series
    is_eval: np.ndarray
    test: pandas.DataFrame
    metric: str
    rounds: int


def _predictions(model: Any, rows: pandas.DataFrame, metric: str) -> np.ndarray:
    if metric == "auc":
        return model.predict_proba(rows)[:, 1]
    return model.predict(rows)


def catboost(task: Task) -> np.ndarray:
    """CatBoost with its defaults."""
    import catboost

    texts = list(task.known.select_dtypes("category"))
    known, test = (rows.assign(**{name: rows[name].cat.codes for name in texts}) for rows in (task.known, task.test))
    kind = catboost.CatBoostClassifier
    if task.metric == "r2":
        kind = catboost.CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False, cat_features=texts).fit(known, task.labels)
    return _predictions(model, test, task.metric)


def _lightgbm_model(metric: str, **settings: Any) -> Any:
    import lightgbm

    if metric == "r2":
        return lightgbm.LGBMRegressor(verbose=-1, **settings)
    return lightgbm.LGBMClassifier(verbose=-1, **settings)


def lightgbm(task: Task) -> np.ndarray:
    """LightGBM with its defaults."""
    model = _lightgbm_model(task.metric).fit(task.known, task.labels)
    return _predictions(model, task.test, task.metric)


def careful(task: Task) -> np.ndarray:
    """LightGBM with larger, regularised trees, stopped early on the eval rows."""
    settings = {"num_leaves": 127, "min_child_samples": 200, "colsample_bytree": 0.8, "reg_lambda": 10}
    model = _lightgbm_model(task.metric, n_estimators=task.rounds, early_stopping_round=30, **settings)
    eval_set = [(task.known[task.is_eval], task.labels[task.is_eval])]
    model.fit(task.known[~task.is_eval], task.labels[~task.is_eval], eval_set=eval_set)
    return _predictions(model, task.test, task.metric)


def _ridge(rows: np.ndarray, columns: np.ndarray, targets: np.ndarray, count: int, others: Any, penalty: float) -> Any:
    """Half a sweep: the bias and factors of each of `count` rows, given those of the columns in `others`."""
    from scipy.sparse import csr_array

    inputs = np.c_[np.ones(len(others)), others[:, 1:]]
    shape = (count, len(others))
    is_rated = csr_array((np.ones(len(rows)), (rows, columns)), shape)
    residuals = csr_array((targets - others[columns, 0], (rows, columns)), shape)
    products = np.einsum("ni,nj->nij", inputs, inputs).reshape(len(others), -1)
    grams = (is_rated @ products).reshape(count, _RANK + 1, _RANK + 1) + np.diag([_BIAS_PENALTY] + [penalty] * _RANK)
    return np.linalg.solve(grams, (residuals @ inputs)[..., None])[..., 0]


def _factorised(known: pandas.DataFrame, labels: pandas.Series, new: pandas.DataFrame, penalty: float) -> np.ndarray:
    user_count, item_count = (len(known[name].cat.categories) for name in known)
    user_ids, item_ids = (known[name].cat.codes.to_numpy() for name in known)
    targets = (labels - labels.mean()).to_numpy()
    items = np.random.default_rng(0).normal(size=(item_count, _RANK + 1))
    for _ in range(_ALS_SWEEPS):
        users = _ridge(user_ids, item_ids, targets, user_count, items, penalty)
        items = _ridge(item_ids, user_ids, targets, item_count, users, penalty)
    user_ids, item_ids = (new[name].cat.codes.to_numpy() for name in new)
    products = (users[user_ids, 1:] * items[item_ids, 1:]).sum(axis=1)
    return labels.mean() + users[user_ids, 0] + items[item_ids, 0] + products


def als(task: Task) -> np.ndarray:
    """Alternating least squares with biases, for a table of a user, an item and a rating."""

    def eval_error(penalty: float) -> float:
        ratings = _factorised(task.known[~task.is_eval], task.labels[~task.is_eval], task.known[task.is_eval], penalty)
        return np.mean((ratings - task.labels[task.is_eval]) ** 2)

    return _factorised(task.known, task.labels, task.test, min(_FACTOR_PENALTIES, key=eval_error))


def _expand_dates(table: pl.DataFrame) -> pl.DataFrame:
    """Replaces each date with its month, weekday and hour. Dates that span years also give their year and week."""
    for name in table.select(pl.selectors.temporal()).columns:
        dates = table[name].cast(pl.Datetime).dt
        parts = {"month": dates.month(), "weekday": dates.weekday(), "hour": dates.hour()}
        if dates.year().n_unique() > 1:
            parts |= {"year": dates.year(), "week": dates.ordinal_day() // 7}
        table = table.drop(name).with_columns(values.alias(f"{name}_{part}") for part, values in parts.items())
    return table


def _read_csv(path: Path) -> pl.DataFrame:
    """Polars takes a column that starts empty for text. In these tables, each such column holds numbers."""
    table = pl.read_csv(path, try_parse_dates=True, infer_schema_length=_INFERRED_ROWS)
    late_starters = [column.name for column in table.head(_INFERRED_ROWS) if column.is_null().all()]
    return table.with_columns(pl.col(late_starters).cast(pl.Float64))


def _as_pandas(table: pl.DataFrame, categories: list[str]) -> pandas.DataFrame:
    """LightGBM and CatBoost know a category by pandas's type for it."""
    columns = {}
    for column in table:
        if column.dtype == pl.String or column.name in categories:
            codes = (column.rank("dense").cast(pl.Int32) - 1).fill_null(-1).to_numpy()
            columns[column.name] = pandas.Categorical.from_codes(codes, range(codes.max() + 1))
        else:
            columns[column.name] = column.to_numpy()
    return pandas.DataFrame(columns)


def _read_task(arguments: argparse.Namespace) -> Task:
    paths = sorted(arguments.folder.glob("*.csv"), reverse=True)
    parts = [_read_csv(path) for path in paths]
    splits = np.repeat([path.stem for path in paths], [len(part) for part in parts])
    rows = pl.concat(parts, how="vertical_relaxed").drop(arguments.drop)
    labels = pandas.Series(rows[arguments.label].to_numpy())
    table = _as_pandas(_expand_dates(rows.drop(arguments.label)), arguments.categories)
    is_known = splits != "test"
    is_eval = splits[is_known] == "eval"
    if not is_eval.any():
        is_eval = np.random.default_rng(0).random(len(is_eval)) < 0.1
    return Task(table[is_known], labels[is_known], is_eval, table[~is_known], arguments.metric, arguments.rounds)


def main() -> None:
    peers = {peer.__name__: peer for peer in (catboost, lightgbm, careful, als)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("folder", type=Path)
    parser.add_argument("label")
    parser.add_argument("metric", choices=["r2", "auc", "accuracy"])
    parser.add_argument("--drop", nargs="*", default=[])
    parser.add_argument("--categories", nargs="*", default=[])
    parser.add_argument("--rounds", type=int, default=1000)
    arguments = parser.parse_args()
    print(json.dumps(peers[arguments.peer](_read_task(arguments)).tolist()))


if __name__ == "__main__":
    main()
