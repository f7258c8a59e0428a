"""Replays Johns Hopkins University's daily reports through configs/covid_deaths.yaml, a new file each night.

    python -m benchmarks.feed DATA WORK [--first 2020-03-15] [--last 2020-06-07] [--set KEY=VALUE ...]

Each night runs the two commands of the cron line in docs/daily.md. The config lacks its `rename` until it is
proposed. When a span
is refused, the setting that the message proposes is pasted into it, as a person would, and the run is repeated.

The exit status is 1 if a person was needed on a day when the feed did not change, a night converted more than its own
span, a pushed model did not answer the client's request, or the last weights are not those of a run in an empty root.
With the same WORK, a replay that was stopped goes on where it was.
"""

import argparse
import contextlib
import functools
import gc
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import httpx
from ruamel.yaml import YAML

from rowmill.pipeline import cli

EXAMPLE = Path(__file__).resolve().parent.parent / "configs" / "covid_deaths.yaml"
ROWMILL = Path(sys.executable).with_name("rowmill")
CONFIG = Path("covid.yaml")
REPORTS = Path("data/covid")
# Columns are renamed and the US is split into counties; about 1,000 rows vanish; two columns appear.
CHANGES = ("2020-03-22", "2020-03-31", "2020-05-29")
# A client writes this request on that day, with the columns that the serving model takes.
REQUEST_DAY = "2020-05-28"
ROW = {"deaths_yesterday": 4, "deaths_lately": 3.3, "cases_lately": 61.0, "deaths_so_far": 212, "cases_so_far": 3840}
REQUEST = {"rows": [ROW]}
# A person tries this many remedies for one span.
MAX_REMEDIES = 3
MAX_LOADING_SECONDS = 120


@dataclass
class Night:
    day: str
    converted: list[str] = field(default_factory=list)
    mails: list[str] = field(default_factory=list)  # What each of its runs wrote to standard error.
    remedies: list[dict] = field(default_factory=list)
    is_pushed: bool = False
    is_answered: bool | None = None  # Whether the pushed model answered the client's request, once there is one.
    deviance: float | None = None
    weights: str = ""


def rowmill(*arguments: str) -> subprocess.CompletedProcess:
    """Runs a command in this process, so that a night does not pay for the imports."""
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(tempfile.NamedTemporaryFile()) for _ in range(2)]
        for descriptor, stream in enumerate(streams, 1):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
            os.dup2(stream.fileno(), descriptor)
        try:
            cli.app(list(arguments))
        except SystemExit as ending:
            status = ending.code
        sys.stdout.flush()
        return subprocess.CompletedProcess(arguments, status, *(Path(stream.name).read_text() for stream in streams))


class Client:
    """Asks a `rowmill serve` that starts with the first request, and is left on until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack

    @functools.cached_property
    def _address(self) -> str:
        log = self._stack.enter_context(Path("serve.log").open("w"))  # noqa: SIM115
        server = self._stack.enter_context(subprocess.Popen([ROWMILL, "serve", "--port=0"], stdout=log, stderr=log))
        self._stack.callback(server.kill)
        while server.poll() is None:
            address = re.search(r"http://127\.0\.0\.1:\d+", Path(log.name).read_text())
            if address:
                return address[0]
            time.sleep(0.5)
        sys.exit(Path(log.name).read_text())

    def is_answered_by(self, run_id: str) -> bool:
        """Whether `REQUEST` is answered without a break, until it is by that run's model."""
        for _ in range(MAX_LOADING_SECONDS):
            response = httpx.post(f"{self._address}/predict", json=REQUEST, timeout=60, trust_env=False)
            if not response.is_success or response.json()["run_id"] == run_id:
                return response.is_success
            time.sleep(1)
        return False


def proposed_setting(mail: str) -> dict:
    """The first setting that a refusal proposes, as a part of a config. Empty if it proposes none."""
    for pattern in (r"(data)\.(rename: \{.*?\})", r"(evaluate)\.(accept_spans: \[.*?\])"):
        match = re.search(pattern, mail, re.DOTALL)
        if match:
            return {match[1]: YAML(typ="safe").load(match[2])}
    return {}


def paste(setting: dict) -> None:
    yaml = YAML()
    config = yaml.load(CONFIG)
    for section, keys in setting.items():
        for key, value in keys.items():
            if key == "accept_spans":
                value = [*config.get(section, {}).get(key, []), *value]
            config.setdefault(section, {})[key] = value
    yaml.dump(config, CONFIG)


def run_night(day: str, settings: list[str], client: Client) -> Night:
    night = Night(day)
    for _ in range(MAX_REMEDIES + 1):
        done = rowmill("run", str(CONFIG), "--quiet", "--json", *settings)
        if done.returncode not in (0, 3):
            sys.exit(f"{day} ended with the status {done.returncode}:\n{done.stderr}")
        run = json.loads(done.stdout)
        night.converted += [span["name"] for span in run["spans"] if not span["cached"]]
        night.mails.append(done.stderr)
        setting = proposed_setting(done.stderr)
        if not setting:  # If only the model was refused, the serving one stays, and tomorrow's may pass.
            break
        night.remedies.append(setting)
        paste(setting)
    night.is_pushed = not done.returncode
    night.deviance = run["metrics"].get("test", {}).get("deviance")
    night.weights = run["hashes"].get("weights", "")
    if night.is_pushed:
        rowmill("gc", "--keep", "30").check_returncode()
    if night.is_pushed and day >= REQUEST_DAY:
        night.is_answered = client.is_answered_by(run["run_id"])
    return night


def replay(archive_path: Path, first: str, last: str, settings: list[str]) -> list[Night]:
    """The nights from `first` to `last`. Those that the current folder has a record of are not run again."""
    REPORTS.mkdir(parents=True, exist_ok=True)
    if not CONFIG.exists():
        text = EXAMPLE.read_text()
        if first < CHANGES[0]:
            text = re.sub(r"  rename: .*\n", "", text)
        CONFIG.write_text(text)
    nights = []
    with tarfile.open(archive_path) as archive, contextlib.ExitStack() as stack:
        client = Client(stack)
        for name in sorted(archive.getnames()):
            day = Path(name).stem
            record = Path(f"{day}.json")
            if day > last:
                break
            if not (REPORTS / name).exists():
                (REPORTS / name).write_bytes(archive.extractfile(name).read())
            if day < first:
                continue
            if not record.exists():
                record.write_text(json.dumps(asdict(run_night(day, settings, client)), default=str))
            nights.append(Night(**json.loads(record.read_text())))
            show(nights[-1])
    return nights


def show(night: Night) -> None:
    outcome = "pushed" if night.is_pushed else "refused"
    print(f"{night.day}  {outcome:8} {len(night.converted)} converted  deviance {night.deviance}", flush=True)
    for text in (*night.mails, *map(str, night.remedies)):
        print("".join(f"    {line}\n" for line in text.splitlines()), end="", flush=True)


def failures(nights: list[Night], settings: list[str]) -> list[str]:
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
    done = subprocess.run([ROWMILL, "run", CONFIG, "--json", *fresh, *settings], capture_output=True, check=True)
    if json.loads(done.stdout)["hashes"]["weights"] != nights[-1].weights:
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
    archive = given.data.resolve() / "covid_daily.tar.xz"
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)
    gc.set_threshold(200_000, 20, 100)  # As the command does.

    nights = replay(archive, given.first, given.last, settings)
    failed = failures(nights, settings)
    pushed = sum(night.is_pushed for night in nights)
    needed = [night.day for night in nights if night.remedies]
    print(f"{pushed} of {len(nights)} nights pushed a model. A person was needed on {needed}.", *failed, sep="\n")
    sys.exit(int(bool(failed)))


if __name__ == "__main__":
    main()
