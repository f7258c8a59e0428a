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
from ...components.system.wording import counted, escape_controls, format_duration, format_list, format_number
from ...components.tables.sql.facts import QueryFacts
from .notebook_html import render_notebook_html

VERSION = 2  # Of the stored record, and of its summary.
Environment = dict[str, str | int | None]  # Versions by package, and the machine.

# These keep the `repr` to about a line, and the HTML to one screen.
_MAX_TEXT_METRICS = 4
_MAX_REASON_CHARACTERS = 160
_MAX_HTML_METRICS = 12
_MAX_HTML_WARNINGS = 5
_SHOWN_PATHS = ("rejects", "report", "model", "pushed", "weights")
_PAGE = """\
<p><b>Run {{ run.run_id }} {{ run.status }}</b> · {{ run.name }}{% if rows %} · rows: {{ rows }}{% endif %}</p>
{% for reason in reasons %}<p><b>reason:</b> {{ reason }}</p>{% endfor %}
{% if run.advice %}<p>{{ run.advice }}</p>{% endif %}
{% if scores %}
<table><thead><tr><th></th>{% for name in names %}<th>{{ name }}</th>{% endfor %}</tr></thead><tbody>
{% for heading, cells in scores %}
<tr><th>{{ heading }}</th>{% for cell in cells %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</tbody></table>
{% endif %}
{% for warning in warnings %}<div><b>warning:</b> {{ warning }}</div>{% endfor %}
{% for key, path in paths %}<div>{{ key }}: <code>{{ path }}</code></div>{% endfor %}
"""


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

    @property
    def _troubles(self) -> list[str]:
        """Why it was rejected, or failed."""
        return list(filter(None, [*self.reasons, self.error]))

    def __repr__(self) -> str:
        parts = [f"Run {self.run_id} of {self.name}: {self.status}"]
        split = self.headline_split
        if split:
            metrics = self.metrics[split]
            names = dict.fromkeys([*self.headline_metrics(split)[:1], *metrics])
            scores = [f"{name} {format_number(metrics[name])}" for name in names]
            parts.append(f"{split} {format_list(scores, _MAX_TEXT_METRICS)}")
        parts += [reason[:_MAX_REASON_CHARACTERS] for reason in self._troubles[:1]]
        if self.advice:
            parts.append(self.advice)
        if self.warnings:
            parts.append(counted(len(self.warnings), "warning"))
        return escape_controls(f"<{'; '.join(parts)}>")

    def _repr_html_(self) -> str:
        counts = self.rows | {"rejected": self.rejected_rows}
        rows = ", ".join(f"{count:,} {split}" for split, count in counts.items() if count)
        names = list(dict.fromkeys(name for metrics in self.metrics.values() for name in metrics))[:_MAX_HTML_METRICS]
        scores = []
        for split in self.metrics:
            for heading, metrics in ((split, self.metrics[split]), (f"{split} baseline", self.baseline.get(split))):
                if metrics:
                    cells = {name: format_number(value) for name, value in metrics.items()}
                    scores.append((heading, [cells.get(name, "") for name in names]))
        warnings = self.warnings[:_MAX_HTML_WARNINGS]
        left_out = len(self.warnings) - len(warnings)
        if left_out:
            warnings.append(f"{left_out:,} more are in its `warnings`.")
        paths = [(key, self.paths[key]) for key in _SHOWN_PATHS if key in self.paths]
        return render_notebook_html(
            _PAGE,
            run=self,
            reasons=self._troubles,
            rows=rows,
            names=names,
            scores=scores,
            warnings=warnings,
            paths=paths,
        )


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
