"""The record of a run."""

import datetime
import os
import time
from dataclasses import field
from typing import Any

import pydantic.dataclasses
from typing_extensions import TypedDict

from ...components.formats.document import Document
from ...components.formats.evaluation import Metrics
from ...components.formats.examples import InputFile
from ...components.formats.record_fields import BlessingFacts, TrainingFacts, TuningFacts
from ...components.formats.window import SpanFacts
from ...components.metrics.headline import headline_metrics
from ...components.system.wording import format_duration
from ...components.tables.sql.facts import QueryFacts
from .overview import RunOverview

VERSION = 2  # Of the stored record, and of its summary.
Environment = dict[str, str | int | None]  # Versions by package, and the machine.


class StepNote(TypedDict):
    text: str
    warning: bool


class StepRecord(TypedDict):
    name: str
    seconds: float
    cached: bool
    why: str  # Why it was not cached.
    notes: list[StepNote]


class Attachment(TypedDict, total=False):
    """A file that the run read besides the data."""

    reference: str  # The config's value: a path, perhaps with `:function`.
    sha256: str
    name: str
    content: str  # Weights have none, as they may be large.
    encoding: str  # `base64` if the content is not UTF-8.
    beside: dict[str, str]  # For weights, the hashes of the files next to them, by name.
    modules: dict[str, "Attachment"]  # The user's own modules that a function imports, by relative path.


class OutputRecord(TypedDict):
    step: str
    artifact_id: int
    uri: str
    content_hash: str


class GitState(TypedDict, total=False):
    commit: str
    dirty: bool


class Reproduction(TypedDict, total=False):
    of: str  # The original run's id.
    examples_artifact_id: int  # If it starts from the original's TFRecords.
    identical: bool  # Once that is known.


class MainMetric(TypedDict, total=False):
    split: str
    name: str
    value: float


@pydantic.dataclasses.dataclass
class Run:
    """`pipeline.run` returns it, and callers index its parts, so it is a dataclass of typed dicts."""

    run_id: str
    name: str
    status: str = "running"
    rows: dict[str, int] = field(default_factory=dict)
    rejected_rows: int = 0
    metrics: dict[str, Metrics] = field(default_factory=dict)
    baseline: dict[str, Metrics] = field(default_factory=dict)  # The metrics of what `evaluation` names.
    evaluation: BlessingFacts = field(default_factory=BlessingFacts)
    tuning: TuningFacts = field(default_factory=TuningFacts)
    reasons: list[str] = field(default_factory=list)  # Why a gate said no.
    advice: str = ""  # How to use or promote a model that a gate refused.
    steps: list[StepRecord] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)
    training: TrainingFacts = field(default_factory=TrainingFacts)
    warnings: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)  # The keys that differ from their defaults.
    resolved_config: dict[str, Any] = field(default_factory=dict)  # Every key.
    started: str = ""
    finished: str = ""
    unfinished_step: str = ""  # The step that is going, or that the run ended in.
    error: str = ""
    signal: str = ""  # The name of the one that ended the run, such as SIGSEGV, or `unknown`. `error` says more.
    orchestrator: str = "local"
    cache: bool = True
    edges: list[list[str]] = field(default_factory=list)  # From node to node, resolvers too.
    inputs: list[InputFile] = field(default_factory=list)
    attached: dict[str, Attachment] = field(default_factory=dict)  # By config key.
    outputs: dict[str, OutputRecord] = field(default_factory=dict)  # Those of the user's steps are named `Step.key`.
    hashes: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    device: str = ""  # What the model was trained on, even if that step was cached.
    environment: Environment = field(default_factory=dict)
    git: GitState = field(default_factory=GitState)
    reproduction: Reproduction = field(default_factory=Reproduction)
    freed: str = ""  # When `gc` freed the artifacts that no kept run shared.
    root: str = ""
    root_id: str | None = None
    spans: list[SpanFacts] = field(default_factory=list)  # Of a window, the oldest first.
    query: QueryFacts = field(default_factory=QueryFacts)
    intervals: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # Of 95%, by split and metric.
    withheld: list[str] = field(default_factory=list)  # New columns: no inputs, as the serving model lacks them.
    dormant: list[str] = field(default_factory=list)  # Columns that the serving model left out by itself stay out.
    kept_names: list[str] = field(default_factory=list)  # The serving model's spellings, where the newest span differs.
    pushed_before: bool = False  # The version in `paths["pushed"]` is an earlier run's, and this run added none.

    def setting(self, key: str) -> Any:
        """The value of `section.key` in the run's config, as JSON data. None if it was left at its default."""
        section, name = key.split(".")
        return self.config.get(section, {}).get(name)

    @property
    def headline_split(self) -> str:
        """The split whose metrics lead: the one that the gates checked, or else test, or else eval, or else ""."""
        for split in (self.evaluation.get("split") or "", "test", "eval"):
            if self.metrics.get(split):
                return split
        return ""

    def headline_metrics(self, split: str) -> list[str]:
        """The names of the split's metrics to show first, the main one first."""
        has_chosen_threshold = self.training.get("threshold", 0.5) != 0.5
        return headline_metrics(
            self.metrics.get(split, {}),
            self.setting("evaluate.metric"),
            self.training.get("positive_share"),
            has_chosen_threshold,
        )

    @property
    def folder(self) -> str:
        """Where the run's log and report are."""
        return os.path.join(self.root, self.name, "runs", self.run_id)

    def overview(self) -> RunOverview:
        """What a terminal or a notebook shows of the record."""
        reasons = list(self.reasons)
        if self.error:
            reasons.append(self.error)
        return RunOverview(
            run_id=self.run_id,
            name=self.name,
            status=self.status,
            rows=self.rows | {"rejected": self.rejected_rows},
            metrics=self.metrics,
            baseline=self.baseline,
            headline_split=self.headline_split,
            headline_metrics=self.headline_metrics(self.headline_split),
            reasons=reasons,
            advice=self.advice,
            warnings=self.warnings,
            paths=self.paths,
        )

    def __repr__(self) -> str:
        return self.overview().as_text()

    def _repr_html_(self) -> str:
        return self.overview().as_html()


class RunSummary(Document):
    """The few fields that listing and searching runs need."""

    VERSION = VERSION

    run_id: str
    name: str
    status: str
    started: str
    finished: str
    metric: MainMetric
    inputs: list[InputFile]
    hashes: dict[str, str]
    paths: dict[str, str]
    reproduction_of: str | None
    freed: bool
    root: str
    root_id: str | None
    signal: str = ""
    unfinished_step: str = ""

    @classmethod
    def of(cls, run: Run) -> "RunSummary":
        """The summary of a record."""
        split = run.headline_split
        names = run.headline_metrics(split)
        metric = MainMetric()
        if names:
            metric = {"split": split, "name": names[0], "value": run.metrics[split][names[0]]}
        derived = {
            "metric": metric,
            "paths": {key: run.paths[key] for key in ("weights", "model", "pushed") if key in run.paths},
            "reproduction_of": run.reproduction.get("of"),
            "freed": bool(run.freed),
        }
        return cls.model_validate(vars(run) | derived)


def run_duration(run: Run | RunSummary) -> str:
    """How long the run took, as text such as `2 min 5 s`. Empty until it has ended."""
    if not run.finished:
        return ""
    started = datetime.datetime.fromisoformat(run.started)
    finished = datetime.datetime.fromisoformat(run.finished)
    return format_duration((finished - started).total_seconds())


def now() -> str:
    """The current time, as records hold times."""
    return iso_timestamp(time.time())


def iso_timestamp(seconds: float) -> str:
    """A Unix time in ISO 8601, in UTC and with milliseconds. Such texts sort by time."""
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat(timespec="milliseconds")
