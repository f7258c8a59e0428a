"""Runs the benchmark, and writes its tables and its chart. It needs about 45 GB of disk, and an idle machine."""

import argparse
import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from rowmill.components.storage import files

from .measure import ROWMILL, measure
from .report import SHAPES, SPELLINGS, write_report
from .tables import respell, write_table, write_wide

PEERS = Path(__file__).with_name("peers.py")
FEEDING = (sys.executable, "-m", "benchmarks.feeding", "latest")
PARTS = ("race", "wide", "large")


class Benchmark:
    def __init__(self, folder: Path, scale: float, peers_python: Path) -> None:
        self.folder, self.scale, self.peers_python = folder, scale, peers_python
        self.scratch, self.out, self.root = folder / "scratch", folder / "scratch" / "out", folder / "scratch" / "root"
        self.results: dict[str, Any] = {}

    def table(self, shape: str, megabytes: float) -> tuple[Path, int]:
        """Takes the place of all earlier files. Returns its rows too."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir(parents=True)
        path = write_table(shape, megabytes * self.scale, self.scratch / "table.csv")
        with path.open("rb") as file:
            return path, sum(piece.count(b"\n") for piece in iter(lambda: file.read(1 << 20), b"")) - 1

    def time(self, name: str, command: list[Any], table: Path, repeats: int = 1) -> Any:
        """Records the median run of a command that prints JSON, and returns that."""
        runs = []
        for _ in range(repeats):
            files.remove(str(self.out))
            runs.append(measure(command))
        run = sorted(runs, key=lambda run: run.seconds)[repeats // 2]
        kept = {key: value for key, value in dataclasses.asdict(run).items() if key not in ("output", "errors")}
        self.results[name] = {**kept, "bytes": table.stat().st_size}
        print(f"{name}: {run.seconds:.1f} s, {run.peak_bytes / 1e9:.2f} GB", flush=True)
        files.remove(str(self.out))
        return json.loads(run.output)

    def peer(self, name: str, peer: str, table: Path) -> None:
        scores = self.time(name, [self.peers_python, PEERS, peer, table, self.out], table)
        self.results[name] |= scores

    def run(self, name: str, table: Path, rows: int, *settings: str, again: bool = False) -> Any:
        """The whole graph with no config. With `again`, every step must come from the cache."""
        if not again:
            shutil.rmtree(self.root, ignore_errors=True)
        command = [ROWMILL, "run", table, "--label=label", "--json", f"--root={self.root}", *settings]
        run = self.time(name, command, table, 3 if again else 1)
        assert sum(run["rows"].values()) == rows and all(step["cached"] == again for step in run["steps"]), run
        size = sum(path.stat().st_size for path in self.root.rglob("*") if path.is_file())
        self.results[name] |= {"auc": run["metrics"]["test"]["auc"], "training": run["training"], "root_bytes": size}
        return run

    def convert(self, name: str, table: Path, rows: int) -> None:
        assert self.time(name, [ROWMILL, "convert", table, self.out, "--json"], table)["rows"] == rows

    def race(self) -> None:
        for shape in SHAPES:
            table, rows = self.table(shape, 2000)
            self.time(f"{shape}/parse", [sys.executable, PEERS, "arrow_ranges", table, self.out], table, 3)
            self.peer(f"{shape}/peer", "lightgbm", table)
            self.run(f"{shape}/gzip root", table, rows, "--set=data.compression=gzip")
            self.run(f"{shape}/run", table, rows)
            predict = [ROWMILL, "predict", "latest", table, "-o", self.out, f"--root={self.root}", "--json"]
            assert self.time(f"{shape}/predict", predict, table)["rows"] == rows
            evaluate = [ROWMILL, "evaluate", "latest", table, f"--root={self.root}", "--json"]
            assert self.time(f"{shape}/evaluate", evaluate, table)["rows"] == rows
            if shape == "floats":
                self.feeding()
            shutil.rmtree(self.root)
            self.convert(f"{shape}/convert", table, rows)
            for spelling in SPELLINGS:
                self.convert(f"{shape}/{spelling}", respell(table, spelling, self.scratch / "respelled"), rows)

    def feeding(self) -> None:
        cores, self.results["feeding"] = sorted(os.sched_getaffinity(0)), {}
        for count in sorted({*(2**power for power in range(len(cores).bit_length())), len(cores)}):
            command = ["taskset", "-c", ",".join(map(str, cores[:count])), *FEEDING, f"--root={self.root}"]
            self.results["feeding"][count] = json.loads(measure(command).output)
        print("feeding:", self.results["feeding"], flush=True)

    def wide(self) -> None:
        self.scratch.mkdir(parents=True, exist_ok=True)
        for columns in (200, 2000):
            self.run(f"wide/{columns}", write_wide(columns, 500, self.scratch / "wide.csv"), 500)

    def large(self) -> None:
        for name, megabytes in (("5 MB", 5 / self.scale), ("10 GB", 10_000)):
            table, rows = self.table("floats", megabytes)
            self.run(f"{name}/run", table, rows)
            self.run(f"{name}/cached", table, rows, again=True)
            self.time(f"{name}/dataset", [*FEEDING, f"--root={self.root}", "--only=dataset"], table)
        shutil.rmtree(self.root)
        self.peer("10 GB/peer", "xgboost", table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the tables and the results")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every table's size, for a trial")
    parser.add_argument("--peers", type=Path, default=Path("build/peers/bin/python"), help="the Python that has them")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    benchmark = Benchmark(arguments.folder.resolve(), arguments.scale, arguments.peers)
    benchmark.folder.mkdir(parents=True, exist_ok=True)
    try:
        for part in arguments.parts or PARTS:
            getattr(benchmark, part)()
    finally:
        shutil.rmtree(benchmark.scratch, ignore_errors=True)
        (benchmark.folder / "results.json").write_text(json.dumps(benchmark.results, indent=1))
    print(write_report(benchmark.results, benchmark.folder))


if __name__ == "__main__":
    main()
