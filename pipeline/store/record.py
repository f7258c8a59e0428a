"""The record of a run."""

import datetime
import os
import time
from dataclasses import field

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
from ..config.dotted_keys import Settings
from . import overview

VERSION = 2
Environment = dict[str, str | int | None]  # Versions by package, and the machine.


class StepNote(TypedDict):
    text: str
    warning: bool


class StepRecord(TypedDict):
    name: str
    seconds: float
    cached: bool
    why: str  # It was not.
    notes: list[StepNote]


class Attachment(TypedDict, total=False):
    """A file that the run read besides the data. Weights have `beside`, and other files their `content`."""

    reference: str
    sha256: str
    name: str
    content: str
    encoding: str
    beside: dict[str, str]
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
    of: str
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
    config: Settings = field(default_factory=dict)  # The keys that differ from their defaults.
    resolved_config: Settings = field(default_factory=dict)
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

    @property
    def headline_split(self) -> str:
        """The split whose metrics lead: the one that the gates judged, or else test, or else eval. It may be empty."""
        names = (self.evaluation.get("split") or "", "test", "eval")
        return next((name for name in names if self.metrics.get(name)), "")

    def headline_metrics(self, split: str) -> list[str]:
        """The names to show first."""
        asked, training = self.config.get("evaluate", {}).get("metric"), self.training
        is_chosen = training.get("threshold", 0.5) != 0.5
        return headline_metrics(self.metrics.get(split, {}), asked, training.get("positive_share"), is_chosen)

    @property
    def folder(self) -> str:
        return os.path.join(self.root, self.name, "runs", self.run_id)

    def __repr__(self) -> str:
        return overview.as_text(self)

    def _repr_html_(self) -> str:
        return overview.as_html(self)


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
        split, metric = run.headline_split, MainMetric()
        for name in run.headline_metrics(split)[:1]:
            metric = {"split": split, "name": name, "value": run.metrics[split][name]}
        paths = {key: run.paths[key] for key in ("weights", "model", "pushed") if key in run.paths}
        own = dict(metric=metric, paths=paths, reproduction_of=run.reproduction.get("of"), freed=bool(run.freed))
        return cls.model_validate(vars(run) | own)


def run_duration(run: Run | RunSummary) -> str:
    """Empty until the run has ended."""
    if not run.finished:
        return ""
    began, ended = map(datetime.datetime.fromisoformat, (run.started, run.finished))
    return format_duration((ended - began).total_seconds())


def now() -> str:
    return iso_timestamp(time.time())


def iso_timestamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).isoformat(timespec="milliseconds")
