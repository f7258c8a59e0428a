"""Counts the span checks' false alarms and misses, over all the spans of public tables, with a window of 28.

    python -m benchmarks.span_checks DATA WORK [FEED ...]

Each span is judged as the newest of its window. A clean span that is refused counts as accepted from then on. The check
of the labels needs a serving model, and scikit-learn's boosting stands in for it, trained anew every seven spans.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas
from sklearn.ensemble import HistGradientBoostingRegressor

from rowmill import pipeline
from rowmill.components.evaluator import spans as by_labels
from rowmill.components.example_validator.options import ValidationOptions
from rowmill.components.example_validator.spans import check_span_profiles
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.formats.statistics import read_statistics, span_folder
from rowmill.components.formats.training_history import LabelFit, TrainedSpan
from rowmill.components.formats.window import Span, Window
from rowmill.components.metrics.fit import measure_fits
from rowmill.components.records.features import Feature
from rowmill.components.validation.profiles import TableProfile, profile_table

from .days import FEEDS, Feed, write_span

WINDOW, BROKEN_EVERY = 28, 9
FAULTS = ("metres", "dozens", "kilometres", "emptied", "cut")


def described(
    days: dict[str, pandas.DataFrame], label: str, folder: Path
) -> tuple[list[Span], dict[str, TableProfile]]:
    for day, rows in days.items():
        write_span(rows, folder / "spans", day)
    config = {"data": {"path": str(folder / "spans"), "window": "all", "label": label}}
    paths = pipeline.run(config, folder / "root", until="StatisticsGen").paths
    spans, types = (
        Window.load(paths["examples"]).spans,
        {one.name: one.type for one in ExamplesMetadata.load(paths["examples"]).features},
    )
    found = (read_statistics(span_folder(paths["statistics"], index), "all") for index in range(len(spans)))
    return spans, {
        span.name: profile_table(own.datasets[0], types) if own else TableProfile(0, {})
        for span, own in zip(spans, found, strict=True)
    }


def data_findings(spans: list[Span], index: int, profile_of: Callable[[str], TableProfile]) -> list[str]:
    window, served = (spans[max(end - WINDOW, 0) : end] for end in (index + 1, index))
    return check_span_profiles(window, served, profile_of, ValidationOptions()).checks[-1].findings


def label_findings(feed: Feed, spans: list[Span]) -> Iterator[tuple[list[str], list[str]]]:
    """For each span after the first window: the findings as it is, and with its labels shuffled."""
    table = pandas.concat(feed.spans).dropna(subset=[feed.label])
    labels, days = table.pop(feed.label).to_numpy(float), pandas.CategoricalIndex(table.index.get_level_values(0))
    inputs = table.apply(lambda cells: cells if cells.dtype.kind in "if" else cells.factorize(True)[0]).astype(float)
    random, unusual = np.random.default_rng(0), set()
    is_held_out = random.random(len(table)) < 0.2

    def fit(rows: np.ndarray, order: Callable = np.asarray) -> list[LabelFit]:
        answers = model.predict(inputs[rows]) if rows.any() else np.empty(0)
        return measure_fits([label], order(labels[rows])[:, None] - label.means, answers[:, None] - label.means)

    for index in range(WINDOW, len(spans)):
        window, new = spans[index - WINDOW : index], spans[index]
        if index % 7 == 0:
            rows = days.isin([span.name for span in window]) & ~is_held_out
            model = HistGradientBoostingRegressor(random_state=0).fit(inputs[rows], labels[rows])
            label = FittedLabel(Feature(feed.label, "float"), "regression", means=[labels[rows].mean()], scales=[1.0])
            held_out = functools.cache(lambda day: fit((days == day) & is_held_out))
        record = [
            TrainedSpan(one.name, one.number, one.day, one.sha256, "", held_out(one.name), one.name in unusual)
            for one in window
        ]
        clean, shuffled = (
            by_labels.check_span_fits(
                [new], {new.name: fit(days == new.name, order)}, record, [feed.label], ValidationOptions()
            )
            for order in (np.asarray, random.permutation)
        )
        unusual |= clean[1]
        yield clean[0][0].findings, shuffled[0][0].findings


def show(what: str, findings: list[list[str]], each: bool = False) -> None:
    refused = sum(map(bool, findings))
    print(f"  {what}: {refused} of {len(findings)} refused ({refused / len(findings):.1%})")
    for texts in filter(None, findings) if each else ():
        print("   ", *texts)


def main(data: str, work: str, *names: str) -> None:
    for name in names or FEEDS:
        print(name)
        feed, folder = FEEDS[name](Path(data)), Path(work) / name
        spans, clean = described(feed.spans, feed.label, folder / "clean")
        show("clean, by their data", [data_findings(spans, at, clean.get) for at in range(1, len(spans))], each=True)
        firsts = (spans[at : at + WINDOW] for at in range(0, len(spans) - WINDOW, 7))
        checks = [
            check for first in firsts for check in check_span_profiles(first, [], clean.get, ValidationOptions()).checks
        ]
        show("clean, in first runs", [check.findings for check in checks])
        chosen = {spans[at].name: at for at in range(7, len(spans), BROKEN_EVERY)}
        for fault in FAULTS:
            _, broken = described(
                {day: feed.broken(fault, feed.spans[day]) for day in chosen}, feed.label, folder / fault
            )
            show(fault, [data_findings(spans, at, (clean | {day: broken[day]}).get) for day, at in chosen.items()])
        sound, shuffled = zip(*label_findings(feed, spans), strict=True)
        show("clean, by their labels", sound, each=True)
        show("shuffled", shuffled)


if __name__ == "__main__":
    main(*sys.argv[1:])
