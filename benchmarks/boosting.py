"""Default CatBoost and LightGBM: `python benchmarks/boosting.py FOLDER LABEL r2|auc [PEER ...]`.

They train on FOLDER's train.csv and eval.csv together, and their answers for test.csv are printed as JSON. This runs
in the environment that peers.txt lists.
"""

import json
import sys
from typing import Any

import pandas


def catboost(known: pandas.DataFrame, labels: Any, new: pandas.DataFrame, is_regression: bool) -> Any:
    import catboost

    texts = list(known.select_dtypes("category"))
    known, new = (one.assign(**{name: one[name].cat.codes for name in texts}) for one in (known, new))
    kind = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
    model = kind(verbose=False, allow_writing_files=False, cat_features=texts).fit(known, labels)
    return model.predict(new) if is_regression else model.predict_proba(new)[:, 1]


def lightgbm(known: pandas.DataFrame, labels: Any, new: pandas.DataFrame, is_regression: bool) -> Any:
    import lightgbm

    model = (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(verbose=-1).fit(known, labels)
    return model.predict(new) if is_regression else model.predict_proba(new)[:, 1]


def main(folder: str, label: str, metric: str, *peers: str) -> None:
    parts = [pandas.read_csv(f"{folder}/{name}.csv") for name in ("train", "eval", "test")]
    table, count = pandas.concat(parts, ignore_index=True), len(parts[0]) + len(parts[1])
    labels = table.pop(label)[:count]
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    chosen = [peer for peer in (catboost, lightgbm) if peer.__name__ in peers or not peers]
    answers = {peer.__name__: peer(table[:count], labels, table[count:], metric == "r2").tolist() for peer in chosen}
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
