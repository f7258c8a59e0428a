"""Gathers the page's parts, and fills the template. Every value is escaped: nothing here builds markup."""

import contextlib
import functools
import os
import shlex
from collections.abc import Callable
from typing import Any

import jinja2
from markupsafe import Markup

from ...components.formats.anomalies import AnomalyReport
from ...components.formats.evaluation import Evaluation, ServingComparison
from ...components.metrics.baseline import compare_scores
from ...components.system.wording import (
    clipped,
    counted,
    escape_controls_in_lines,
    format_bytes,
    format_duration,
    format_list,
)
from ..config.dotted_keys import flatten_keys, format_value
from ..store.evaluations import RunEvaluation, stored_evaluations
from ..store.record import run_duration
from . import wording
from .artifacts import LostArtifactError, RunArtifacts
from .charts import BarScale
from .columns import columns_section
from .errors import errors_section
from .history import history_section
from .slices import slices_section
from .spans import spans_section
from .steps import graph_layout
from .training import importance_section, learning_curves
from .verdict import banner

# How many rejected rows the page shows. The file has them all.
_SHOWN_REJECTS = 20
# A page that lacks nothing has this twice, and a later notice goes between the two.
_NOTICE_MARK = b"<!--notice-->"


def _serving_comparison(stored: RunArtifacts) -> ServingComparison | None:
    evaluation = stored.if_kept("evaluation", Evaluation)
    if not evaluation:
        return None
    return evaluation.comparison


def _evaluations(stored: RunArtifacts) -> list[RunEvaluation]:
    """The latest first."""
    return stored_evaluations(stored.store, stored.run.run_id)[::-1]


# The parts that are read from the run's files, by the name under which the templates get them.
_PARTS: dict[str, Callable[[RunArtifacts], Any]] = {
    "comparison": _serving_comparison,
    "evaluations": _evaluations,
    "history": history_section,
    "spans": spans_section,
    "errors": errors_section,
    "slices": slices_section,
    "importance": importance_section,
    "curves": learning_curves,
    "rejects": lambda stored: stored.rejects(_SHOWN_REJECTS),
    "findings": lambda stored: stored.document("anomalies", AnomalyReport),
    "columns": columns_section,
}

_FILTERS: dict[str, Callable[..., str]] = {
    "bytes": format_bytes,
    "clipped": clipped,
    "config_value": format_value,
    "counted": counted,
    "duration": format_duration,
    "figure": wording.figure,
    "interval": wording.format_interval,
    "listing": format_list,
    "metric": wording.metric_title,
    "percent": wording.format_percent,
    "run_duration": run_duration,
    "thousands": "{:,}".format,
    "timestamp": wording.format_timestamp,
}


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Kept beside Python's own bytecode, if that can be written. Compiling takes ten times as long as filling in."""

    def __init__(self) -> None:
        # Jinja checks a template's text, and not the settings below, which are compiled in too.
        stamp = f"{jinja2.__version__}-{os.stat(__file__).st_mtime_ns}"
        super().__init__(os.path.join(os.path.dirname(__file__), "__pycache__"), f"template-{stamp}-%s")

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with contextlib.suppress(OSError):
            super().dump_bytecode(bucket)


def _show_control_characters(value: object) -> object:
    if type(value) is str:  # Markup is a subclass, and stays as it is.
        return escape_controls_in_lines(value)
    return value


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        bytecode_cache=_CompiledTemplates(),
        finalize=_show_control_characters,
    )
    environment.filters |= _FILTERS
    environment.globals |= {"compare_scores": compare_scores, "scale_over": BarScale.over}
    return environment


def render(stored: RunArtifacts) -> bytes:
    """The run's page in UTF-8. A part that cannot be drawn is replaced by a sentence that says why."""
    run = stored.run
    parts = dict.fromkeys(_PARTS)
    lost = {}
    for name, gather in _PARTS.items():
        try:
            parts[name] = gather(stored)
        except LostArtifactError as error:
            lost[name] = str(error)
        except Exception as error:  # The other parts are still worth having.
            lost[name] = f"A bug in Rowmill, {error!r}, kept this part from being drawn."
    notice = Markup()
    if not stored.has_lost_files and run.status != "running":
        notice = Markup(2 * _NOTICE_MARK.decode())
    page = _templates().get_template("page.html")
    text = page.render(
        **parts,
        lost=lost,
        run=run,
        notice=notice,
        banner=banner(run),
        split=run.headline_split,
        graph=graph_layout(run),
        config=flatten_keys(run.config),
        paths={key: path for key, path in run.paths.items() if key != "report"},
        command=shlex.join(["rowmill", "reproduce", run.reproduction.get("of", run.run_id), "--root", run.root]),
    )
    return text.lstrip().encode()


def with_notice(page: bytes, stored: RunArtifacts) -> bytes | None:
    """The `page` that the run left, saying that its files have gone, and with its scores since.

    None if that page lacks anything itself.
    """
    if page.count(_NOTICE_MARK) != 2 or not page.rstrip().endswith(b"</html>"):
        return None
    before, _, after = page.split(_NOTICE_MARK)
    evaluations = [evaluation for evaluation in _evaluations(stored) if evaluation.time > stored.run.freed]
    notice = _templates().get_template("notice.html").render(run=stored.run, evaluations=evaluations).encode()
    return _NOTICE_MARK.join([before, notice, after])
