"""The quality benchmark's large tables, and samples of the flights that show how the score grows with the rows."""

import gzip
import itertools
import string
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas

from .problems import Problem, known_flights

# Where Debian's dataset-fashion-mnist puts its files.
_FASHION = Path("/usr/share/datasets/fashion-mnist")
_GARMENTS = ("top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot")
_TEST_SHARE = 0.1
# The shares that Rowmill's own split gives eval.
_LOG_EVAL_SHARE = 0.05
_GROUP_EVAL_SHARE = 0.1


def _split_by_place(places: np.ndarray, eval_share: float) -> np.ndarray:
    """Of places from 0 to 1, the highest go to test and those just below to eval."""
    return np.select([places > 1 - _TEST_SHARE, places > 1 - _TEST_SHARE - eval_share], ["test", "eval"], "train")


def _latest(column: str, table: pandas.DataFrame) -> np.ndarray:
    places = table[column].rank(method="min").to_numpy() / len(table)
    return _split_by_place(places, _LOG_EVAL_SHARE)


def _whole_groups(column: str, table: pandas.DataFrame) -> np.ndarray:
    codes, groups = pandas.factorize(table[column])
    places = np.random.default_rng(0).permutation(len(groups)) / len(groups)
    return _split_by_place(places[codes], _GROUP_EVAL_SHARE)


def _parquet(name: str, folder: Path) -> pandas.DataFrame:
    return pandas.read_parquet(folder / "large" / f"{name}.parquet")


def _us_flights(folder: Path) -> pandas.DataFrame:
    table = pandas.read_parquet(folder / "flights-3m.parquet")
    airports = pandas.read_csv(folder / "airports.csv", index_col="iata")[["state", "latitude", "longitude"]]
    for end in ("origin", "destination"):
        table = table.join(airports.add_prefix(f"{end}_"), on=end)
    return table.assign(late=(table["delay"] >= 15).astype(int))


def _sampled_split(rows: int, table: pandas.DataFrame) -> np.ndarray:
    """Keeps every test flight and `rows` of the others. A larger sample holds each smaller one."""
    splits = _latest("date", table).astype(object)
    known = np.random.default_rng(0).permutation(np.flatnonzero(splits != "test"))
    splits[known[rows:]] = None
    return splits


def _walmart(folder: Path) -> pandas.DataFrame:
    return pandas.read_csv(folder / "walmart_train.csv.gz", parse_dates=["Date"])


def _idx_bytes(kind: str, header_size: int) -> np.ndarray:
    parts = [gzip.decompress((_FASHION / f"{split}-{kind}-ubyte.gz").read_bytes()) for split in ("train", "t10k")]
    return np.concatenate([np.frombuffer(part, np.uint8, offset=header_size) for part in parts])


def _fashion(_: Path) -> pandas.DataFrame:
    """The pixels' names have no numbers, or Rowmill would pack them into an image."""
    pixels = _idx_bytes("images-idx3", 16).reshape(-1, 28 * 28)
    names = ["pixel_" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=3)]
    table = pandas.DataFrame(pixels, columns=names[: pixels.shape[1]])
    return table.assign(garment=np.take(_GARMENTS, _idx_bytes("labels-idx1", 8)))


def _fashion_split(table: pandas.DataFrame) -> np.ndarray:
    return np.where(np.arange(len(table)) < 60_000, "train", "test")


def poker(rows: int, seed: int = 5) -> pandas.DataFrame:
    """Five cards in the order dealt, and the name of their hand. An ace has rank 1."""
    cards = np.random.default_rng(seed).permuted(np.tile(np.arange(52, dtype=np.int8), (rows, 1)), axis=1)[:, :5]
    suits, ranks = np.divmod(cards, 13)
    ranks += 1
    equal_pairs = sum(ranks[:, left] == ranks[:, right] for left, right in itertools.combinations(range(5), 2))
    ordered = np.sort(ranks, axis=1)
    is_straight = (np.diff(ordered) == 1).all(axis=1) | (ordered == [1, 10, 11, 12, 13]).all(axis=1)
    is_flush = (suits == suits[:, :1]).all(axis=1)
    hands = {
        "straight flush": is_straight & is_flush,
        "four of a kind": equal_pairs == 6,
        "full house": equal_pairs == 4,
        "flush": is_flush,
        "straight": is_straight,
        "three of a kind": equal_pairs == 3,
        "two pairs": equal_pairs == 2,
        "pair": equal_pairs == 1,
    }
    table = pandas.DataFrame()
    for card in range(5):
        table[f"suit{card + 1}"] = np.take(["clubs", "diamonds", "hearts", "spades"], suits[:, card])
        table[f"rank{card + 1}"] = ranks[:, card]
    return table.assign(hand=np.select(list(hands.values()), list(hands), "high card"))


_large = partial(Problem, test_share=_TEST_SHARE, peers=("lightgbm", "careful"))
LARGE = {
    "insurance": _large(partial(_parquet, "insurance"), "has_claim", "auc", drop=("IDpol", "ClaimNb")),
    "jester": _large(partial(_parquet, "jester"), "rating", "r2", peers=("lightgbm", "als")),
    "sepsis": _large(
        partial(_parquet, "sepsis"), "SepsisLabel", "auc", split=partial(_whole_groups, "patient"), drop=("patient",)
    ),
    "walmart": _large(_walmart, "Weekly_Sales", "r2", split=partial(_latest, "Date"), categories=("Store", "Dept")),
    "nyc_flights": _large(known_flights, "arr_delay", "auc"),
    "flights-3m": _large(_us_flights, "late", "auc", split=partial(_latest, "date"), drop=("delay",)),
    # A round grows a tree for each class, so these two get the rounds that take a few minutes of one core.
    "poker": _large(lambda _: poker(2_000_000), "hand", "accuracy", rounds=100),
    "fashion_mnist": _large(_fashion, "garment", "accuracy", split=_fashion_split, rounds=80),
}
REAL = [name for name in LARGE if name != "poker"]
# The last has every flight that is not for the test.
GROWING = {
    f"flights-{rows}": replace(LARGE["flights-3m"], split=partial(_sampled_split, rows), peers=("lightgbm",))
    for rows in (3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000)
}
