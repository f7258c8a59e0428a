"""Runs the benchmark, and writes its tables and its chart. It needs about 45 GB of disk, and an idle machine."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from rowmill.components.storage import files

from .large_tables import LARGE, REAL
from .measure import ROWMILL, measure
from .problems import deal
from .quality import peer_result, rowmill_result
from .report import SHAPES, STORED_AS, write_report
from .tables import rewrite, write_table, write_wide

PEERS = Path(__file__).with_name("peers.py")
FEEDING = (sys.executable, "-m", "benchmarks.feeding", "latest")
IMPORTING_TFX = (sys.executable, "-c", "import tfx.v1")
PARTS = ("real", "race", "wide", "large", "storage")


class Benchmark:
    """Each part is a method, and adds to `results`. Every command's count of rows is checked against the file's."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.scratch = arguments.folder.resolve() / "scratch"
        self.table = self.scratch / "table.csv"
        self.out = self.scratch / "out"
        self.root = self.scratch / "root"
        self.rows = 0
        self.results: dict[str, Any] = {}

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)

    def generate(self, shape: str, megabytes: float) -> None:
        """Takes the place of all earlier files."""
        self.clear()
        write_table(shape, megabytes, self.table)
        with self.table.open("rb") as file:
            lines = sum(piece.count(b"\n") for piece in iter(lambda: file.read(1 << 20), b""))
        self.rows = lines - 1

    def time(self, name: str, command: Any, repeats: int = 1) -> str:
        """Records the median run of a command, and returns what it printed."""
        runs = []
        for _ in range(repeats):
            runs.append(measure(command))
            files.remove(str(self.out))
        run = sorted(runs, key=lambda run: run.seconds)[repeats // 2]
        self.results[name] = {**run.figures(), "bytes": self.table.stat().st_size}
        print(f"{name}: {run.seconds:.1f} s, {run.peak_bytes / 1e9:.2f} GB", flush=True)
        return run.output

    def peer(self, name: str) -> None:
        scores = json.loads(self.time(name, [self.arguments.peers, PEERS, "lightgbm", self.table]))
        self.results[name] |= scores

    def command(self, name: str, *arguments: Any) -> None:
        printed = json.loads(self.time(name, [ROWMILL, *arguments, "--json"]))
        assert printed["rows"] == self.rows, printed

    def run(self, name: str, *settings: str, is_cached: bool = False) -> None:
        """The whole graph with no config. If `is_cached`, every step must come from the cache."""
        repeats = 3
        if not is_cached:
            shutil.rmtree(self.root, ignore_errors=True)
            repeats = 1
        command = [ROWMILL, "run", self.table, "--label=label", "--json", f"--root={self.root}", *settings]
        run = json.loads(self.time(name, command, repeats))
        assert sum(run["rows"].values()) == self.rows, run
        assert all(step["cached"] == is_cached for step in run["steps"]), run
        size = sum(path.stat().st_size for path in self.root.rglob("*") if path.is_file())
        self.results[name] |= {"auc": run["metrics"]["test"]["auc"], "rows": self.rows, "root_bytes": size}

    def real(self) -> None:
        """The large real tables, against the last of each one's peers, which is the careful one."""
        for name in self.arguments.tables:
            self.clear()
            problem = LARGE[name]
            folder = self.scratch / name
            deal(problem, self.arguments.data, 0, folder)
            result = {"metric": problem.metric, "rowmill": rowmill_result(problem, folder)}
            result["default"] = peer_result(problem.peers[0], problem, folder)
            result["careful"] = peer_result(problem.peers[-1], problem, folder)
            self.results.setdefault("real", {})[name] = result
            print(
                f"{name}: {result['rowmill']['seconds']:.1f} s, against {result['careful']['seconds']:.1f}", flush=True
            )

    def race(self) -> None:
        """2 GB of each generated table, against Polars with LightGBM."""
        for shape in SHAPES:
            self.generate(shape, 2000 * self.arguments.scale)
            self.time(f"{shape}/parse", [sys.executable, PEERS, "arrow_ranges", self.table], 3)
            self.peer(f"{shape}/peer")
            self.run(f"{shape}/quick", "--set=train.effort=quick")
            self.run(f"{shape}/run")
            self.command(f"{shape}/predict", "predict", "latest", self.table, "-o", self.out, f"--root={self.root}")
            self.command(f"{shape}/evaluate", "evaluate", "latest", self.table, f"--root={self.root}")
            if shape == "floats":
                feeding = measure([*FEEDING, f"--root={self.root}", "--only", "trainer", "dataset"])
                self.results["feeding"] = json.loads(feeding.output)
            shutil.rmtree(self.root)
            self.command(f"{shape}/convert", "convert", self.table, self.out)

    def wide(self) -> None:
        self.clear()
        self.rows = 600
        for columns in (200, 2000):
            write_wide(columns, self.rows, self.table)
            self.run(f"{columns} columns/run")

    def large(self) -> None:
        """Memory, and the time of a cached run, at both ends of the range of sizes."""
        for name, megabytes in (("5 MB", 5), ("10 GB", 10_000 * self.arguments.scale)):
            self.generate("floats", megabytes)
            self.run(f"{name}/run")
            self.run(f"{name}/cached", is_cached=True)
        self.time("10 GB/dataset", [*FEEDING, f"--root={self.root}", "--only=dataset"])
        self.time("import TFX", IMPORTING_TFX, 3)

    def storage(self) -> None:
        """What other ways of storing the file and the records cost, on 500 MB."""
        for shape in SHAPES:
            self.generate(shape, 500 * self.arguments.scale)
            self.run(f"{shape}/plain root", "--set=train.effort=quick")
            self.run(f"{shape}/gzip root", "--set=train.effort=quick", "--set=data.compression=gzip")
            self.command(f"{shape}/plain file", "convert", self.table, self.out)
            for way in STORED_AS:
                rewritten = rewrite(self.table, way, self.scratch / "rewritten")
                self.command(f"{shape}/{way} file", "convert", rewritten, self.out)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--data", type=Path, default=os.environ.get("ROWMILL_TEST_DATA"), help="has the public tables")
    parser.add_argument("--tables", nargs="+", choices=REAL, default=REAL, help="the real ones to run")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the tables and the results")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the generated tables' sizes, for a trial")
    parser.add_argument("--peers", type=Path, default=Path("build/peers/bin/python"), help="the Python that has them")
    arguments = parser.parse_args()
    arguments.parts = arguments.parts or PARTS
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if "real" in arguments.parts and not arguments.data:
        parser.error("the part `real` needs --data. Give that, or name the other parts.")
    return arguments


def main() -> None:
    arguments = _parse_arguments()
    benchmark = Benchmark(arguments)
    try:
        for part in arguments.parts:
            getattr(benchmark, part)()
    finally:
        shutil.rmtree(benchmark.scratch, ignore_errors=True)
        (arguments.folder / "results.json").write_text(json.dumps(benchmark.results, indent=1))
    print(write_report(benchmark.results, arguments.folder))


if __name__ == "__main__":
    main()
