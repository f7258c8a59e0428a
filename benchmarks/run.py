"""Runs the benchmark, and writes its tables and its chart. It needs about 40 GB of disk, and an idle machine."""

import argparse
import dataclasses
import importlib.util
import json
import shutil
import statistics
import sys
from pathlib import Path
from typing import Any

from .measure import Measured, measure
from .report import write_report
from .tables import write_table

ROWMILL = Path(sys.executable).with_name("rowmill")
PENGUINS = Path(__file__).parent.parent / "configs" / "data" / "penguins.csv"
SMALL_MODEL = ("model.hidden=[64, 64]", "train.batch_size=4096")
PARTS = ("graph", "convert", "feeding", "start")


class Benchmark:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder, self.scale, self.out = folder, scale, folder / "out"
        self.results: dict[str, Any] = {}

    def table(self, shape: str, megabytes: float, by_label: bool = False) -> Path:
        """Replaces the last table. Stock ExampleGen takes a folder, so the file is alone in its own."""
        (self.folder / "table").mkdir(parents=True, exist_ok=True)
        return write_table(shape, megabytes * self.scale, self.folder / "table" / "table.csv", by_label)

    def time(
        self, name: str, command: list[Any], table: Path | None = None, repeats: int = 1, status: int = 0
    ) -> Measured:
        runs = []
        for _ in range(repeats):
            shutil.rmtree(self.out, ignore_errors=True)
            runs.append(measure(command, status))
        return self.record(name, sorted(runs, key=lambda run: run.seconds)[len(runs) // 2], table)

    def record(self, name: str, run: Measured, table: Path | None) -> Measured:
        kept = {key: value for key, value in dataclasses.asdict(run).items() if key not in ("output", "errors")}
        self.results[name] = {**kept, "bytes": table.stat().st_size if table else 0}
        print(f"{name}: {run.seconds:.1f} s, {run.peak_bytes / 1e9:.2f} GB", flush=True)
        return run

    def module(self, name: str, *arguments: Any) -> list[Any]:
        return [sys.executable, "-m", f"benchmarks.{name}", *arguments]

    def convert(self) -> None:
        for shape in ("floats", "clicks", "pixels"):
            table = self.table(shape, 10 if shape == "pixels" else 40)
            self.time(f"{shape}/stock", self.module("stock", "convert", table.parent, self.out), table)
            for peer in ("pandas", *(["ray"] if importlib.util.find_spec("ray") else [])):
                self.time(f"{shape}/{peer}", self.module("peers", peer, table, self.out), table)
            table, repeats = self.table(shape, 500 if shape == "pixels" else 2000), 1 if shape == "pixels" else 3
            for peer in ("arrow", "arrow_ranges"):
                self.time(f"{shape}/{peer}", self.module("peers", peer, table, self.out), table, repeats)
            command = [ROWMILL, "convert", table, self.out]
            self.time(f"{shape}/rowmill", [*command, "--set=beam.workers=2"], table, repeats)
            self.time(f"{shape}/one_worker", [*command, "--set=beam.workers=1"], table, repeats)
            self.time(f"{shape}/gzip", [*command, "--set=beam.workers=2", "--set=data.compression=gzip"], table)
        table = self.table("floats", 1000)
        with table.open("r+b") as file:
            file.seek(len(file.readline()) + len(file.readline()))
            file.write(b'"')
        refused = self.time("unclosed_quote", [ROWMILL, "convert", table, self.out], table, status=2)
        assert "line 3: a quote never closes" in refused.errors, refused.errors

    def train(
        self, name: str, table: Path, settings: tuple[str, ...] = SMALL_MODEL, again: bool = False
    ) -> dict[str, Any]:
        """One epoch of the whole graph. `again` keeps the last run's root, so that only the Trainer runs."""
        command = [ROWMILL, "run", table, "--label=label", "--json", f"--root={self.out}"]
        command += [f"--set={setting}" for setting in ("train.epochs=1", *settings)]
        run = json.loads(
            (self.record(name, measure(command), table) if again else self.time(name, command, table)).output
        )
        self.results[name] |= {"test": run["metrics"]["test"], "training": run["training"]}
        return run

    def graph(self) -> None:
        table = self.table("floats", 46)
        self.time("graph/stock", self.module("stock", "graph", table.parent, self.out), table)
        self.train("graph/1 GB", self.table("floats", 1000))
        self.train("graph/sorted", self.table("floats", 1000, by_label=True))
        self.train("graph/10 GB", table := self.table("floats", 10_000))
        self.train("graph/default", table, (), again=True)
        for shape in ("clicks", "pixels", "ids"):
            shutil.rmtree(self.out)
            self.train(f"graph/{shape}", self.table(shape, 2000))

    def feeding(self) -> None:
        command = [
            ROWMILL,
            "run",
            self.table("floats", 2000),
            "--label=label",
            "--json",
            f"--root={self.out}",
            "--until=Transform",
        ]
        shutil.rmtree(self.out, ignore_errors=True)
        paths = json.loads(measure(command).output)["paths"]
        self.results["feeding"] = json.loads(measure(self.module("feeding", paths["examples"], paths["blocks"])).output)
        print(self.results["feeding"], flush=True)

    def start(self) -> None:
        penguins = [ROWMILL, "run", PENGUINS, "--label=species", f"--root={self.out}"]
        self.time("start/import", [sys.executable, "-c", "import tfx.v1"], repeats=3)
        self.time("start/help", [ROWMILL, "--help"], repeats=3)
        self.time("start/first", penguins)
        self.results["start/cached"] = {"seconds": statistics.median(measure(penguins).seconds for _ in range(3))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="for the tables and the results")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every table's size, for a trial")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    benchmark = Benchmark(arguments.folder.resolve(), arguments.scale)
    benchmark.folder.mkdir(parents=True, exist_ok=True)
    try:
        for part in arguments.parts or PARTS:
            getattr(benchmark, part)()
    finally:
        shutil.rmtree(benchmark.out, ignore_errors=True)
        shutil.rmtree(benchmark.folder / "table", ignore_errors=True)
        (benchmark.folder / "results.json").write_text(json.dumps(benchmark.results, indent=1))
    print(write_report(benchmark.results, benchmark.folder))


if __name__ == "__main__":
    main()
