"""Replays Johns Hopkins University's daily reports through configs/covid_deaths.yaml, a new file each night.

    python -m benchmarks.feed DATA WORK [--first 2020-03-15] [--last 2020-06-07] [--set KEY=VALUE ...]

Each night runs the two commands of the cron line in docs/daily.md. The config starts without its `rename`. When a span
is refused, the setting that the message proposes is pasted into it, as a person would, and the run is repeated.

The exit status is 1 if a person was needed on a day when the feed did not change, a night converted more than its own
span, a pushed model did not answer the client's request, or the last weights are not those of a run in an empty root.
With the same WORK, a replay that was stopped goes on where it was.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import re
import sys
import tarfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from rowmill.pipeline import cli

CONFIG = Path(__file__).parent.parent / "configs" / "covid_deaths.yaml"
# Columns are renamed and the US is split into counties; about 1,000 rows vanish; two columns appear.
CHANGES = ("2020-03-22", "2020-03-31", "2020-05-29")
# A client writes this request on that day, with the columns that the serving model takes.
REQUEST_DAY = "2020-05-28"
ROW = {"deaths_yesterday": 4, "deaths_lately": 3.3, "cases_lately": 61.0, "deaths_so_far": 212, "cases_so_far": 3840}
REQUEST = {"rows": [ROW]}
# A person tries this many remedies for one span.
MAX_REMEDIES = 3
# Imported once, so that a night does not pay for them.
LIBRARIES = ("tensorflow", "tensorflow_transform", "tensorflow_data_validation", "rowmill.pipeline.running.nodes")


@dataclass
class Night:
    day: str
    converted: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)  # What cron would have mailed.
    remedies: list[dict] = field(default_factory=list)
    mail: str = ""  # Of the night's last run.
    is_pushed: bool = False
    is_answered: bool | None = None  # Whether the pushed model answered the client's request, once there is one.
    rmse: float | None = None
    weights: str = ""


def start(work: Path, *arguments: str) -> multiprocessing.Process:
    """Starts `rowmill` in a fork, whose output goes to the files `stdout` and `stderr` in `work`."""
    outputs = [os.open(work / name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666) for name in ("stdout", "stderr")]

    def run() -> None:
        os.chdir(work)
        for descriptor, output in enumerate(outputs, 1):
            os.dup2(output, descriptor)
        sys.argv = ["rowmill", *arguments]
        cli.main()

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    for output in outputs:
        os.close(output)
    return process


def rowmill(work: Path, *arguments: str) -> int:
    """Returns the exit status."""
    process = start(work, *arguments)
    process.join()
    return process.exitcode


def answers_request(work: Path, run_id: str) -> bool:
    """Whether `rowmill serve` answers `REQUEST` with that run's model."""
    server = start(work, "serve", "--port=0")
    try:
        while server.is_alive():
            printed = (work / "stdout").read_text() + (work / "stderr").read_text()
            address = re.search(r"http://127\.0\.0\.1:\d+", printed)
            if address:
                response = httpx.post(f"{address[0]}/predict", json=REQUEST, timeout=60, trust_env=False)
                return response.is_success and response.json()["run_id"] == run_id
            time.sleep(0.1)
        return False
    finally:
        server.kill()
        server.join()


def proposed_setting(mail: str) -> dict:
    """The first setting that a refusal proposes, as a part of a config. Empty if it proposes none."""
    for pattern in (r"(data)\.(rename: \{.*?\})", r"(evaluate)\.(accept_spans: \[.*?\])"):
        match = re.search(pattern, mail, re.DOTALL)
        if match:
            return {match[1]: YAML(typ="safe").load(match[2])}
    return {}


def paste(setting: dict, path: Path) -> None:
    yaml = YAML()
    config = yaml.load(path)
    for section, keys in setting.items():
        for key, value in keys.items():
            if key == "accept_spans":
                value = [*config.get(section, {}).get(key, []), *value]
            config.setdefault(section, {})[key] = value
    yaml.dump(config, path)


def run_night(day: str, work: Path, settings: list[str]) -> Night:
    night = Night(day)
    for _ in range(MAX_REMEDIES + 1):
        status = rowmill(work, "run", "covid.yaml", "--quiet", "--json", *settings)
        night.mail = (work / "stderr").read_text()
        if status not in (0, 3):
            sys.exit(f"{day} ended with the status {status}:\n{night.mail}")
        run = json.loads((work / "stdout").read_text())
        night.converted += [span["name"] for span in run["spans"] if not span["cached"]]
        if not status:
            break
        night.refusals.append(night.mail)
        setting = proposed_setting(night.mail)
        if not setting:  # Only the model was refused. The serving one stays, and tomorrow's may pass.
            break
        night.remedies.append(setting)
        paste(setting, work / "covid.yaml")
    night.is_pushed = not status
    night.rmse = run["metrics"].get("test", {}).get("rmse")
    night.weights = run["hashes"].get("weights", "")
    if night.is_pushed and rowmill(work, "gc", "--keep", "30"):
        sys.exit((work / "stderr").read_text())
    if night.is_pushed and day >= REQUEST_DAY:
        night.is_answered = answers_request(work, run["run_id"])
    return night


def replay(data: Path, work: Path, first: str, last: str, settings: list[str]) -> list[Night]:
    """The nights from `first` to `last`. Those that `work` has a record of are not run again."""
    reports = work / "data" / "covid"
    reports.mkdir(parents=True, exist_ok=True)
    if not (work / "covid.yaml").exists():
        (work / "covid.yaml").write_text(re.sub(r"  rename: .*\n", "", CONFIG.read_text()))
    nights = []
    with tarfile.open(data / "covid_daily.tar.xz") as archive:
        for name in sorted(archive.getnames()):
            day = Path(name).stem
            record = work / f"{day}.json"
            if day > last:
                break
            if not (reports / name).exists():
                (reports / name).write_bytes(archive.extractfile(name).read())
            if day < first:
                continue
            if not record.exists():
                record.write_text(json.dumps(asdict(run_night(day, work, settings)), default=str))
            nights.append(Night(**json.loads(record.read_text())))
            show(nights[-1])
    return nights


def show(night: Night) -> None:
    outcome = "pushed" if night.is_pushed else "refused"
    print(f"{night.day}  {outcome:8} {len(night.converted)} converted  rmse {night.rmse}", flush=True)
    for text in dict.fromkeys([*night.refusals, *map(str, night.remedies), night.mail]):
        print("".join(f"    {line}\n" for line in text.splitlines()), end="", flush=True)


def failures(nights: list[Night], work: Path, settings: list[str]) -> list[str]:
    """What did not hold. It repeats the last night in an empty root."""
    failed = []
    for night in nights:
        if night.remedies and night.day not in CHANGES:
            failed.append(f"{night.day} needed a person.")
        if night is not nights[0] and set(night.converted) != {night.day}:
            failed.append(f"{night.day} converted {night.converted}.")
        if night.is_answered is False:
            failed.append(f"The model of {night.day} did not answer the request.")
    fresh = ["--root", f"fresh-{nights[-1].day}", "--set=evaluate.gates=warn"]
    rowmill(work, "run", "covid.yaml", "--json", *fresh, *settings)
    if json.loads((work / "stdout").read_text())["hashes"]["weights"] != nights[-1].weights:
        failed.append("An empty root gives other weights.")
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="The folder that has covid_daily.tar.xz.")
    parser.add_argument("work", type=Path, help="A folder for the reports, the config and the root.")
    parser.add_argument("--first", default="2020-03-15")
    parser.add_argument("--last", default="2020-06-07")
    parser.add_argument("--set", action="append", default=[], dest="settings")
    given = parser.parse_args()
    settings = [f"--set={setting}" for setting in given.settings]
    for library in LIBRARIES:
        importlib.import_module(library)

    nights = replay(given.data, given.work, given.first, given.last, settings)
    failed = failures(nights, given.work, settings)
    pushed = sum(night.is_pushed for night in nights)
    needed = [night.day for night in nights if night.remedies]
    print(f"{pushed} of {len(nights)} nights pushed a model. A person was needed on {needed}.", *failed, sep="\n")
    sys.exit(int(bool(failed)))


if __name__ == "__main__":
    main()
