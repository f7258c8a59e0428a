"""Scores Rowmill with no config on text and lists: `python -m benchmarks.text DATA_FOLDER`.

Each seed deals the rows 80:10:10 into train.csv, eval.csv and test.csv. scikit-learn trains on the same rows.
"""

import argparse
import csv
import gc
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn import feature_extraction, linear_model, metrics
from sklearn.pipeline import make_pipeline

from rowmill import pipeline

Parts = dict[str, pandas.DataFrame]


def dealt(table: pandas.DataFrame, seed: int) -> Parts:
    places = np.random.default_rng(seed).permutation(len(table)) / len(table)
    return {"train": table[places < 0.8], "eval": table[(places >= 0.8) & (places < 0.9)], "test": table[places >= 0.9]}


def rowmill_score(parts: Parts, **features: Any) -> float:
    """The test rows' AUC, or for a regression their R²."""
    with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
        (data := Path(folder, "data")).mkdir()
        for name, part in parts.items():
            part.to_csv(data / f"{name}.csv", index=False)
        config = {"data": {"path": data, "label": "y"}, "features": features}
        answers = pipeline.predict(pipeline.run(config, root=Path(folder, "root"), until="Trainer"), parts["test"])
    score = metrics.r2_score if answers.shape[1] == 1 else metrics.roc_auc_score
    return score(parts["test"]["y"], answers.iloc[:, -1])


def tf_idf_score(parts: Parts) -> float:
    model = make_pipeline(feature_extraction.text.TfidfVectorizer(), linear_model.LogisticRegression())
    model.fit(parts["train"]["text"], parts["train"]["y"])
    return metrics.roc_auc_score(parts["test"]["y"], model.decision_function(parts["test"]["text"]))


def sms(folder: Path) -> pandas.DataFrame:
    return pandas.read_csv(folder / "sms.tsv.gz", sep="\t", names=["y", "text"], quoting=csv.QUOTE_NONE)


def tagged(rows: int, seed: int, tags: int = 60) -> pandas.DataFrame:
    """The label is the sum of an effect for each of a row's one to six tags."""
    random = np.random.default_rng(seed)
    effects, chosen = (
        random.normal(size=tags),
        [random.choice(tags, size, False) for size in random.integers(1, 7, rows)],
    )
    cells = ["|".join(f"tag{tag}" for tag in own) for own in chosen]
    return pandas.DataFrame({"tags": cells, "y": [effects[own].sum() for own in chosen]})


def reviewed(rows: int, seed: int, effect: float) -> pandas.DataFrame:
    """The label follows five numbers and, as much as `effect` says, 40 of the 5,000 words that the text draws on."""
    random = np.random.default_rng(seed)
    words = np.array(["".join(random.choice(list("abcdefghilmnoprstu"), size)) for size in random.integers(2, 9, 5000)])
    shares, effects = 1 / np.arange(3, 5003), np.zeros(5000)
    effects[20:100:2] = random.choice([-effect, effect], 40)
    chosen = np.split(
        random.choice(5000, 20 * rows, p=shares / shares.sum()), np.sort(random.integers(20 * rows, size=rows - 1))
    )
    x = random.normal(size=(rows, 5))
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] + random.normal(0, 0.7, rows)
    table = pandas.DataFrame(x.round(4), columns=list("abcde"))
    texts, said = [" ".join(words[own]) for own in chosen], [effects[np.unique(own)].sum() for own in chosen]
    return table.assign(text=texts, y=y + said)


def main() -> None:
    gc.set_threshold(200_000, 20, 100)  # As the command does.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds sms.tsv.gz")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    def without(parts: Parts) -> float:
        return rowmill_score(parts, text=False, lists=False)

    cases: list[tuple[str, Callable[[int], pandas.DataFrame], str, Callable[[Parts], float] | None]] = [
        ("SMS spam, AUC", lambda _: sms(arguments.folder), "TF-IDF and logistic regression", tf_idf_score)
    ]
    for rows in (2000, 20_000):
        cases += [
            (f"A sum over tags, {rows:,} rows, R²", lambda seed, rows=rows: tagged(rows, seed), "", None),
            (
                f"Numbers and text, {rows:,} rows, R²",
                lambda seed, rows=rows: reviewed(rows, seed, 1),
                "No text",
                without,
            ),
            (
                f"Numbers and noise, {rows:,} rows, R²",
                lambda seed, rows=rows: reviewed(rows, seed, 0),
                "No text",
                without,
            ),
        ]
    print("| Data | Rowmill | Compared with | Its score |\n" + "| --- " * 4 + "|")
    for name, make, peer, peer_score in cases:
        tables = [dealt(make(seed), seed) for seed in range(arguments.seeds)]
        theirs = f"{np.mean(list(map(peer_score, tables))):.4f}" if peer_score else ""
        print(f"| {name} | {np.mean(list(map(rowmill_score, tables))):.4f} | {peer} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
