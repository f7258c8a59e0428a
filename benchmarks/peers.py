"""What a user would run instead: `python benchmarks/peers.py arrow_ranges|lightgbm|xgboost CSV OUT_DIR`.

The last two run in an environment of their own, with what peers.txt lists.
"""

import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def arrow_ranges(path: str, _: str) -> None:
    """Parsing alone at its fastest: each core parses 2 MB at a time and keeps nothing. Right only with no quotes."""
    import pyarrow as pa
    from pyarrow import csv

    schema = csv.open_csv(path).schema
    read = csv.ReadOptions(use_threads=False, block_size=1 << 23, column_names=schema.names)
    convert = csv.ConvertOptions(column_types=schema)

    def parse(start: int) -> int:
        with open(path, "rb") as file:
            file.seek(start)
            file.readline()
            first = file.tell()
            file.seek(start + (2 << 20))
            file.readline()
            last = file.tell()
            file.seek(first)
            data = file.read(last - first)
        return csv.read_csv(pa.py_buffer(data), read, convert_options=convert).num_rows if data else 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        print(sum(pool.map(parse, range(0, os.path.getsize(path), 2 << 20))))


def _sided(frame: Any) -> tuple[Any, Any]:
    """A tenth of the rows to test on, as Rowmill keeps. The peer trains on all the others."""
    return frame.head(-(len(frame) // 10)), frame.tail(len(frame) // 10)


def lightgbm(path: str, _: str) -> None:
    """Polars reads the file, and LightGBM trains with its defaults, scores and saves the model."""
    import lightgbm
    import polars as pl
    from sklearn.metrics import roc_auc_score

    frame = pl.read_csv(path)
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    codes = (pl.col(name).cast(pl.Categorical(pl.Categories(name))).to_physical() for name in texts)
    train, test = _sided(frame.with_columns(codes).cast(pl.Float32))
    del frame
    names = train.drop("label").columns
    rows = lightgbm.Dataset(
        train.drop("label").to_numpy(), train["label"].to_numpy(), feature_name=names, categorical_feature=texts
    )
    model = lightgbm.train({"objective": "binary", "verbose": -1}, rows)
    model.model_to_string()
    print(json.dumps({"auc": roc_auc_score(test["label"].to_numpy(), model.predict(test.drop("label").to_numpy()))}))


def xgboost(path: str, folder: str) -> None:
    """XGBoost's external memory, with its defaults and 100 rounds, on a table of numbers that Polars streams."""
    import numpy as np
    import polars as pl
    import xgboost
    from sklearn.metrics import roc_auc_score

    def sides(side: int) -> Iterator[Any]:
        for batch in pl.scan_csv(path).cast(pl.Float32).collect_batches(chunk_size=1 << 19):
            own = _sided(batch)[side]
            yield {"data": own.drop("label").to_numpy(), "label": own["label"].to_numpy()}

    class Batches(xgboost.DataIter):
        def reset(self) -> None:
            self.left = sides(0)

        def next(self, take: Any) -> bool:
            if batch := next(self.left, None):
                take(**batch)
            return bool(batch)

    os.makedirs(folder)
    (batches := Batches(cache_prefix=os.path.join(folder, "cache"), on_host=False)).reset()
    model = xgboost.train({"objective": "binary:logistic"}, xgboost.ExtMemQuantileDMatrix(batches), 100)
    pairs = [(batch["label"], model.inplace_predict(batch["data"])) for batch in sides(1)]
    print(json.dumps({"auc": roc_auc_score(*map(np.concatenate, zip(*pairs, strict=True)))}))


if __name__ == "__main__":
    {peer.__name__: peer for peer in (arrow_ranges, lightgbm, xgboost)}[sys.argv[1]](*sys.argv[2:])
