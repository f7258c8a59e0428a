"""Replays days of flights through `rowmill run`, a new file for each run, and breaks four of them.

    python -m benchmarks.daily DATA WORK [--days 20] [--window 28] [--set KEY=VALUE ...]

A broken day must be refused with the serving model unchanged, and must pass once it is mended. Every run after the
first must convert one span, and at most one clean day may be refused. The exit status is 1 otherwise.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from rowmill.components.formats.pushed import find_serving_version

from .days import flights, write_span

FAULTS = ("shuffled", "metres", "emptied", "cut")


@dataclass
class Replay:
    folder: Path
    settings: list[str]

    def run(self, day: str, state: str) -> tuple[dict, bool]:
        """Returns the run's record, and whether the serving model has changed."""
        before = find_serving_version(serving := str(self.folder / "root" / "flights" / "serving"))
        command = [
            Path(sys.executable).with_name("rowmill"),
            "run",
            self.folder / "days",
            "--root",
            self.folder / "root",
        ]
        done = subprocess.run(
            [*command, "--json", *(f"--set={one}" for one in self.settings)], capture_output=True, text=True
        )
        if done.returncode not in (0, 3):
            sys.exit(done.stderr)
        run = json.loads(done.stdout)
        said = run["reasons"][:1] or run["evaluation"]["reasons"]
        print(f"{day}  {state:8}  exit {done.returncode}  {converted(run)} converted ", *said, flush=True)
        after = find_serving_version(serving)
        return run, (before and before.number) != (after and after.number)


def converted(run: dict) -> int:
    return sum(not span["cached"] for span in run["spans"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="The folder that has flights.csv.gz.")
    parser.add_argument("work", type=Path, help="A new folder.")
    parser.add_argument("--days", type=int, default=20)
    parser.add_argument("--window", type=int, default=28)
    parser.add_argument("--skip", type=int, default=0, help="How many days of the year to pass over.")
    parser.add_argument("--set", action="append", default=[], dest="settings")
    given = parser.parse_args()
    given.work.mkdir(parents=True)

    feed = flights(given.data)
    replay = Replay(
        given.work, ["name=flights", f"data.label={feed.label}", f"data.window={given.window}", *given.settings]
    )
    days = list(feed.spans)[given.skip :][: given.window + given.days]
    for day in days[: given.window]:
        write_span(feed.spans[day], given.work / "days", day)
    first, _ = replay.run(days[given.window - 1], "first")
    faulty = {days[given.window + (at + 1) * given.days // 5]: fault for at, fault in enumerate(FAULTS)}
    refused, failures = int(first["status"] != "succeeded"), []
    for day in days[given.window :]:
        if fault := faulty.get(day):
            write_span(feed.broken(fault, feed.spans[day]), given.work / "days", day)
            run, has_changed = replay.run(day, fault)
            if has_changed or converted(run) != 1 or not any(day in reason for reason in run["reasons"]):
                failures.append(f"{day} was {fault}, and was not refused by its name after one conversion.")
        write_span(feed.spans[day], given.work / "days", day)
        run, has_changed = replay.run(day, "mended" if fault else "clean")
        refused += run["status"] != "succeeded"
        if converted(run) != 1 or (fault and not has_changed):
            failures.append(f"{day} converted {converted(run)} spans and ended as {run['status']}.")
    print(f"{refused} of {given.days + 1} runs on clean days were refused.", *failures, sep="\n")
    sys.exit(int(refused > 1 or bool(failures)))


if __name__ == "__main__":
    main()
