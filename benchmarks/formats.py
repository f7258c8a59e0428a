"""How fast `convert` is on the same rows in each format: `python -m benchmarks.formats FOLDER [MEGABYTES]`.

The megabytes are those of the CSV. Parquet is written with pyarrow's defaults, in row groups of a million rows.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from .measure import ROWMILL, measure
from .tables import SHAPES, write_table

_GROUP_ROWS = 1 << 20


def write_formats(shape: str, megabytes: float, folder: Path) -> dict[str, Path]:
    import duckdb

    paths = {name: folder / f"table.{name}" for name in ("csv", "parquet", "arrow", "jsonl")}
    schema = pa.table(SHAPES[shape](np.random.default_rng(0))).schema
    types = csv.ConvertOptions(column_types=schema, strings_can_be_null=True)
    write_table(shape, megabytes, paths["csv"])
    batches = csv.open_csv(paths["csv"], csv.ReadOptions(block_size=1 << 24), convert_options=types)
    with pq.ParquetWriter(paths["parquet"], schema) as parquet, pa.ipc.new_file(paths["arrow"], schema) as arrow:
        group = schema.empty_table()
        for batch in batches:
            arrow.write_batch(batch)
            group = pa.concat_tables([group, pa.Table.from_batches([batch])])
            if len(group) >= _GROUP_ROWS:
                parquet.write_table(group[:_GROUP_ROWS], _GROUP_ROWS)
                group = group[_GROUP_ROWS:]
        parquet.write_table(group, _GROUP_ROWS)
    target = str(paths["jsonl"]).replace("'", "''")
    duckdb.execute(f"COPY (FROM read_parquet(?)) TO '{target}' (FORMAT json)", [str(paths["parquet"])])
    return paths


def main(folder: Path, megabytes: float, repeats: int = 3) -> None:
    folder.mkdir(parents=True)
    print("| Table | Format | MB | Rows a second | Against CSV | Peak GB |\n| --- | --- | --- | --- | --- | --- |")
    for shape in ("floats", "clicks", "pixels"):
        rates = {}
        for name, path in write_formats(shape, megabytes / (4 if shape == "pixels" else 1), folder).items():
            runs = []
            for _ in range(repeats):
                runs.append(measure([ROWMILL, "convert", path, folder / "out", "--set=beam.workers=2", "--json"]))
                shutil.rmtree(folder / "out")
            run = sorted(runs, key=lambda run: run.seconds)[repeats // 2]
            rates[name] = json.loads(run.output)["rows"] / run.seconds
            figures = f"{rates[name]:,.0f} | {rates[name] / rates['csv']:.2f} | {run.peak_bytes / 1e9:.2f}"
            print(f"| {shape} | {name} | {path.stat().st_size / 1e6:,.0f} | {figures} |", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 1000)
