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
from ...components.metrics.baseline import standing
from ...components.metrics.registry import improvement
from ...components.system.wording import counted, escape_controls_in_lines, format_bytes, format_duration, format_list
from ..config.dotted_keys import flatten_keys, format_value
from ..store.record import Run
from . import columns, history, scores, spans, steps, training, verdict, wording
from .artifacts import Artifacts, LostError
from .charts import Scale

_MOST_REJECTS, _MOST_DRIFTS = 20, 10
_NOTICE = b"<!--notice-->"  # A page that lacks nothing has two, and a later notice goes between them.


def _findings(stored: Artifacts) -> dict[str, Any] | None:
    if not (found := stored.document("anomalies", AnomalyReport)):
        return None
    return dict(found) | {"drift": list(found.drift.items())[:_MOST_DRIFTS], "compared": len(found.drift)}


_PARTS: dict[str, Callable[[Artifacts], Any]] = {
    "comparison": scores.comparison,
    "history": history.history,
    "spans": spans.spans,
    "errors": scores.errors,
    "slices": scores.slices,
    "importance": training.importance,
    "curves": training.curves,
    "rejects": lambda stored: stored.rejects(_MOST_REJECTS),
    "findings": _findings,
    "columns": columns.columns,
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


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(os.path.join(os.path.dirname(__file__), "templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        bytecode_cache=_CompiledTemplates(),
        finalize=lambda value: escape_controls_in_lines(value) if type(value) is str else value,
    )
    filters = (wording.figure, wording.percent, wording.metric, wording.moment, wording.clipped, wording.interval)
    environment.filters |= {
        one.__name__: one for one in (*filters, format_duration, counted, format_value, format_bytes, format_list)
    }
    environment.filters["thousands"] = "{:,}".format
    environment.globals |= {"standing": standing, "lead_over": improvement, "scale_over": Scale.over}
    return environment


def render(stored: Artifacts) -> bytes:
    run, parts, lost = stored.run, {}, {}
    for name, gather in _PARTS.items():
        try:
            parts[name] = gather(stored)
        except LostError as error:
            parts[name], lost[name] = None, str(error)
        except Exception as error:  # The other parts are still worth having.
            parts[name], lost[name] = None, f"A fault in Rowmill, {error!r}, kept this part from being drawn."
    page = _templates().get_template("page.html")
    text = page.render(
        **parts,
        lost=lost,
        run=run,
        notice=Markup("" if stored.lost or run.status == "running" else 2 * _NOTICE.decode()),
        verdict=verdict.verdict(run),
        split=run.headline_split,
        headline_metrics=verdict.headline_metrics(run),
        time_taken=verdict.time_taken(run),
        graph=steps.graph(run),
        config=flatten_keys(run.config),
        paths={key: path for key, path in run.paths.items() if key != "report"},
        command=shlex.join(["rowmill", "reproduce", run.reproduction.get("of", run.run_id), "--root", run.root]),
    )
    return text.lstrip().encode()


def with_notice(page: bytes, run: Run) -> bytes | None:
    """A page that the run left, saying that its files have gone since. None if that page lacks anything itself."""
    if len(parts := page.split(_NOTICE)) != 3 or not page.rstrip().endswith(b"</html>"):
        return None
    return _NOTICE.join([parts[0], _templates().get_template("notice.html").render(run=run).encode(), parts[2]])
