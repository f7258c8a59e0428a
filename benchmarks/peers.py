"""Other ways to convert or parse a CSV: `python -m benchmarks.peers pandas|ray|arrow|arrow_ranges CSV OUT_DIR`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor


def pandas(path: str, folder: str) -> None:
    """The loop that most people write: one Example for each row."""
    import pandas
    import tensorflow as tf

    def feature(value: object) -> tf.train.Feature:
        if isinstance(value, str):
            return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value.encode()]))
        if isinstance(value, int):
            return tf.train.Feature(int64_list=tf.train.Int64List(value=[value]))
        return tf.train.Feature(float_list=tf.train.FloatList(value=[value]))

    os.makedirs(folder)
    with tf.io.TFRecordWriter(os.path.join(folder, "rows.tfrecord")) as writer:
        for chunk in pandas.read_csv(path, chunksize=20_000):
            for row in chunk.itertuples(index=False, name=None):
                features = {
                    name: feature(value) for name, value in zip(chunk.columns, row, strict=True) if value == value
                }
                writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())


def ray(path: str, folder: str) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.data.read_csv(path).write_tfrecords(folder)


def arrow(path: str, _: str) -> None:
    """Parsing alone, as pyarrow does it on all cores when given the file."""
    from pyarrow import csv

    print(csv.read_csv(path).num_rows)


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


if __name__ == "__main__":
    {peer.__name__: peer for peer in (pandas, ray, arrow, arrow_ranges)}[sys.argv[1]](*sys.argv[2:])
