"""What a user would run instead: `python benchmarks/peers.py arrow_ranges|lightgbm CSV`.

`lightgbm` runs in an environment of its own, with what peers.txt lists.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor


def arrow_ranges(path: str) -> None:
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


def lightgbm(path: str) -> None:
    """Polars reads the file, and LightGBM trains with its defaults, scores and saves the model."""
    import lightgbm
    import polars as pl
    from sklearn.metrics import roc_auc_score

    frame = pl.read_csv(path)
    texts = [name for name, kind in frame.schema.items() if kind == pl.String]
    codes = (pl.col(name).cast(pl.Categorical(pl.Categories(name))).to_physical() for name in texts)
    frame = frame.with_columns(codes).cast(pl.Float32)
    test_rows = len(frame) // 10  # As Rowmill keeps. The peer trains on all the others.
    train = frame.head(-test_rows)
    test = frame.tail(test_rows)
    del frame
    names = train.drop("label").columns
    rows = lightgbm.Dataset(
        train.drop("label").to_numpy(), train["label"].to_numpy(), feature_name=names, categorical_feature=texts
    )
    model = lightgbm.train({"objective": "binary", "verbose": -1}, rows)
    model.model_to_string()
    print(json.dumps({"auc": roc_auc_score(test["label"].to_numpy(), model.predict(test.drop("label").to_numpy()))}))


if __name__ == "__main__":
    {peer.__name__: peer for peer in (arrow_ranges, lightgbm)}[sys.argv[1]](sys.argv[2])
