"""Generates the benchmark's tables, the same bytes every time.

floats   a label and 28 decimal numbers, like the HIGGS table
clicks   a label, 13 counts and 26 hashed categories with empty cells, like the Criteo log
pixels   a label and 784 grey values, like MNIST as CSV
"""

import functools
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from isal import igzip
from pyarrow import csv

_RULES = 7  # Seeds what the label depends on, which all blocks of rows share.


def _labels(random: np.random.Generator, logits: np.ndarray) -> np.ndarray:
    return (random.logistic(size=len(logits)) < logits).astype(np.int8)


def _hex(numbers: np.ndarray) -> pa.Array:
    return pa.array(np.frombuffer(numbers.tobytes().hex().encode(), f"S{2 * numbers.itemsize}")).cast(pa.string())


def _floats(random: np.random.Generator) -> dict:
    rules = np.random.default_rng(_RULES)
    effects = rules.normal(size=28) / 2
    spreads, centres = 10 ** rules.uniform(-1, 3, 28), rules.normal(0, 50, 28)
    hidden = random.normal(size=(28, 20_000))
    columns = {f"f{at}": (centres[at] + spreads[at] * row).astype(np.float32) for at, row in enumerate(hidden)}
    return {"label": _labels(random, effects @ hidden + 2 * hidden[0] * hidden[1]), **columns}


@functools.cache
def _click_rules() -> tuple[np.ndarray, list[tuple[pa.Array, np.ndarray]]]:
    """Each count's effect on the label, and each category's values with theirs."""
    rules, categories = np.random.default_rng(_RULES), []
    of_counts = rules.normal(0, 0.3, 13)
    for count in 10 ** (1 + np.arange(26) % 5):
        digits = rules.integers(16, size=(count, 8))
        categories.append((_hex((digits @ 16 ** np.arange(8)).astype(np.uint32)), rules.normal(0, 0.3, count)))
    return of_counts, categories


def _clicks(random: np.random.Generator, rows: int = 20_000) -> dict:
    columns, logits, (of_counts, categories) = {}, np.full(rows, -1.0), _click_rules()
    for at, effect in enumerate(of_counts):
        centre = 1 + at % 5
        counts = random.lognormal(centre, 1.2, rows).astype(np.int64)
        logits += effect * (np.log1p(counts) - centre)
        columns[f"n{at}"] = pa.array(counts, mask=random.random(rows) < at % 4 / 10)
    for at, (names, effects) in enumerate(categories):
        picks = (random.zipf(1.2, rows) - 1) % len(names)
        logits += effects[picks]
        columns[f"c{at}"] = names.take(pa.array(picks, mask=random.random(rows) < at % 3 / 10))
    return {"label": _labels(random, logits), **columns}


def _pixels(random: np.random.Generator, rows: int = 2_000) -> dict:
    digits = random.integers(10, size=rows)
    inked = random.random((784, rows)) < np.random.default_rng(_RULES).beta(1, 4, (784, 10))[:, digits]
    return {
        "label": digits,
        **{f"pixel{at}": row for at, row in enumerate(inked * random.integers(1, 256, inked.shape))},
    }


SHAPES = {"floats": _floats, "clicks": _clicks, "pixels": _pixels}


def write_table(shape: str, megabytes: float, path: Path) -> Path:
    """Writes at least `megabytes`."""

    def block(number: int) -> bytes:
        table, sink = pa.table(SHAPES[shape](np.random.default_rng(number))), pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False))
        return sink.getvalue().to_pybytes().replace(b'"', b"")

    with path.open("wb") as file, ThreadPoolExecutor(2) as pool:
        file.write(",".join(SHAPES[shape](np.random.default_rng(0))).encode() + b"\n")
        for first in itertools.count(0, 8):
            for text in pool.map(block, range(first, first + 8)):
                if file.tell() >= megabytes * 1e6:
                    return path
                file.write(text)


def write_wide(columns: int, rows: int, path: Path) -> Path:
    """Seven in ten columns are decimals, two are integers and one is text. A third have gaps. None is packed."""
    random = np.random.default_rng(0)
    names = ["".join(letters) for letters in random.choice(list("abcdefghijklmnop"), (columns, 8))]
    hidden, table = random.normal(size=(columns, rows)), {}
    for at, (name, values) in enumerate(zip(names, hidden, strict=True)):
        kinds = [values.round(4)] * 7 + [(300 * values).astype(int)] * 2 + [np.where(values > 0, "high", "low")]
        table[name] = pa.array(kinds[at % 10], mask=random.random(rows) < (0.05 if at % 3 == 0 else 0))
    csv.write_csv(pa.table({"label": _labels(random, 3 * hidden[1]), **table}), path)
    return path


def rewrite(source: Path, way: str, target: Path) -> Path:
    """The same rows with every cell in quotes, as GZIP, or in Windows-1252 with an é for every f."""
    opener = open
    if way == "gzip":
        opener = igzip.open
    with source.open("rb") as old, opener(target, "wb") as new:
        for lines in iter(lambda: old.read(1 << 20) + old.readline(), b""):
            if way == "quoted":
                lines = b'"' + lines.replace(b",", b'","').replace(b"\n", b'"\n"')[:-1]
            elif way == "Windows-1252":
                lines = lines.replace(b"f", b"\xe9")
            new.write(lines)
    return target


if __name__ == "__main__":
    write_table(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3]))
