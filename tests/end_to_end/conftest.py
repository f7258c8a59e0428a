"""Runs that many tests share."""

import datetime
import fcntl
import os
import pickle
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from rowmill import pipeline
from support import write_rows


@dataclass
class Trained:
    config: dict
    root: Path
    rows: list
    run: object


def messy_rows(count, seed=0):
    """Raw values by column, with None for missing. Dates are UTC seconds."""
    random = np.random.default_rng(seed)
    rows = []
    for at in range(count):
        mass, kind, shop = (
            int(random.integers(20, 90)),
            str(random.choice(["=1+1", "a,b", "Köln", "'x"])),
            int(random.choice([3, 7, 9])),
        )
        row = {
            "Mass (g)": None if at % 11 == 0 else mass,
            "größe": None if at % 13 == 0 else float(np.float32(random.normal())),
            "a b": float(np.float32(random.lognormal(3, 1))),
            "a_b": int(random.integers(100)),
            "1st": float(np.float32(random.random())),
            "raw": float("inf") if at == 5 else float(np.float32(random.normal())),
            "shop": shop,
            "kind": None if at % 17 == 0 else kind,
            "user": f"u{random.integers(30)}",
            "day": None if at % 19 == 0 else 1_700_000_000 + int(random.integers(10**7)),
            "flag": int(random.integers(2)),
            "constant": 5,
            "empty": None,
        }
        rows.append(
            {
                **row,
                "Price": None if at % 50 == 49 else 1000 + 10 * mass + 200 * (kind == "Köln") + 100 * (shop == 7) + 0.5,
            }
        )
    return rows


def write_messy(path, rows):
    def spelled(name, value):
        if name == "day" and value:
            return datetime.datetime.fromtimestamp(value, datetime.timezone.utc).isoformat()
        return str(bool(value)) if name == "flag" else value

    return write_rows(
        path, [["", *rows[0]], *([at, *(spelled(*item) for item in row.items())] for at, row in enumerate(rows))]
    )


@pytest.fixture(scope="session")
def messy(tmp_path_factory):
    """A regression that uses every method of preparing a column, over 50 shards. The first worker to ask runs it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "messy"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stored := folder / "trained.pickle").exists():
            stored.write_bytes(pickle.dumps(run_messy(folder)))
        return Trained(*pickle.loads(stored.read_bytes()))


def run_messy(folder):
    rows = messy_rows(3000)
    path = write_messy(folder / "messy.csv", rows)
    with path.open("a") as file:
        file.write("1,2\n")
    methods = {
        "a b": "log",
        "a_b": {"method": "buckets", "size": 4},
        "1st": "min_max",
        "raw": "none",
        "shop": "vocabulary",
    }
    config = {
        "data": {"path": str(path), "label": "price", "shards": 50, "max_bad_rows": 1},
        "features": {"columns": {**methods, "user": {"method": "hash", "size": 16}}},
        "model": {"hidden": [16], "dropout": 0.1},
        "train": {"epochs": 8, "batch_size": 32, "cache": False},
        "evaluate": {"gates": "warn"},
        "beam": {"workers": 2},
    }
    return config, folder / "root", rows, pipeline.run(config, folder / "root")


@pytest.fixture(scope="session")
def new_rows(tmp_path_factory):
    """Rows to predict for: no label, an unseen category, and a gap and a fraction where training had neither."""
    rows = [{name: value for name, value in row.items() if name != "Price"} for row in messy_rows(40, seed=1)]
    rows[1] |= {"kind": "unseen", "shop": 4, "Mass (g)": 34.5}
    rows[2] |= {"a b": None, "a_b": None, "user": None, "shop": None}
    return rows, write_messy(tmp_path_factory.mktemp("new") / "new.csv", rows)
