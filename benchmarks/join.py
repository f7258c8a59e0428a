"""Times a join of a large table with a small one, and its peak memory: `python -m benchmarks.join 5000`.

Half of the small table's keys are left out, so the LEFT JOIN's rows must be sorted back into the large table's order.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from rowmill.components.system.wording import format_bytes, format_duration

from .measure import ROWMILL, measure
from .tables import write_table

QUERY = "SELECT * FROM clicks LEFT JOIN bands USING (n0)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=float, help="The size of the large table, as CSV.")
    parser.add_argument("--memory", type=int, help="data.query_memory_mb")
    parser.add_argument("--folder", help="Where to work. It needs about five times the table's size.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        folder = Path(name)
        clicks, keys = write_table("clicks", given.megabytes, folder / "clicks.csv"), np.arange(0, 2000, 2)
        np.savetxt(
            folder / "bands.csv", np.c_[keys, keys // 10, keys % 7], "%d", ",", header="n0,band,day", comments=""
        )
        data = {"tables": {"clicks": "clicks.csv", "bands": "bands.csv"}, "query": QUERY, "compression": "gzip"}
        data |= {"query_memory_mb": given.memory} if given.memory else {}
        (config := folder / "join.yaml").write_text(json.dumps({"data": data}))
        done = measure([ROWMILL, "convert", config, folder / "out", "--json"])
        size, rows = format_bytes(clicks.stat().st_size), json.loads(done.output)["rows"]
    print(f"{size}, {rows:,} rows: {format_duration(done.seconds)}, with a peak of {format_bytes(done.peak_bytes)}")


if __name__ == "__main__":
    main()
