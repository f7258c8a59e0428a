"""A run's record at a glance: its `repr`, and the HTML that a notebook shows for it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...components.formats.evaluation import Metrics
from ...components.system.wording import counted, escape_controls, format_list, format_number

# These keep the `repr` to about a line, and the HTML to one screen.
_MAX_TEXT_METRICS = 4
_MAX_REASON_CHARACTERS = 160
_MAX_HTML_METRICS = 12
_MAX_HTML_WARNINGS = 5
_SHOWN_PATHS = ("rejects", "report", "model", "pushed", "weights")
_PAGE = """\
<p><b>Run {{ run.run_id }} {{ run.status }}</b> · {{ run.name }}{% if rows %} · rows: {{ rows }}{% endif %}</p>
{% for reason in run.reasons %}<p><b>reason:</b> {{ reason }}</p>{% endfor %}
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


@dataclass(frozen=True)
class RunOverview:
    """The parts of a run's record that are shown. `Run.overview` makes it."""

    run_id: str
    name: str
    status: str
    rows: Mapping[str, int]  # By split, and `rejected`.
    metrics: Mapping[str, Metrics]  # By split, as is the next.
    baseline: Mapping[str, Metrics]
    headline_split: str
    headline_metrics: Sequence[str]  # Names among that split's metrics, the main one first.
    reasons: Sequence[str]  # Why it was rejected, or failed.
    advice: str
    warnings: Sequence[str]
    paths: Mapping[str, str]

    def as_text(self) -> str:
        """One line in angle brackets."""
        parts = [f"Run {self.run_id} of {self.name}: {self.status}"]
        metrics = self.metrics.get(self.headline_split)
        if metrics:
            names = dict.fromkeys([*self.headline_metrics[:1], *metrics])
            scores = [f"{name} {format_number(metrics[name])}" for name in names]
            parts.append(f"{self.headline_split} {format_list(scores, _MAX_TEXT_METRICS)}")
        if self.reasons:
            parts.append(self.reasons[0][:_MAX_REASON_CHARACTERS])
        if self.advice:
            parts.append(self.advice)
        if self.warnings:
            parts.append(counted(len(self.warnings), "warning"))
        return escape_controls(f"<{'; '.join(parts)}>")

    def as_html(self) -> str:
        """The status, a table of the metrics, the first warnings and the main paths."""
        rows = ", ".join(f"{count:,} {split}" for split, count in self.rows.items() if count)
        all_names = dict.fromkeys(name for metrics in self.metrics.values() for name in metrics)
        names = list(all_names)[:_MAX_HTML_METRICS]
        scores = []
        for split, metrics in self.metrics.items():
            if metrics:
                scores.append((split, _cells(metrics, names)))
            if self.baseline.get(split):
                scores.append((f"{split} baseline", _cells(self.baseline[split], names)))
        warnings = list(self.warnings[:_MAX_HTML_WARNINGS])
        left_out = len(self.warnings) - len(warnings)
        if left_out:
            warnings.append(f"{left_out:,} more are in its `warnings`.")
        paths = [(key, self.paths[key]) for key in _SHOWN_PATHS if key in self.paths]
        return render_notebook_html(
            _PAGE, run=self, rows=rows, names=names, scores=scores, warnings=warnings, paths=paths
        )


def render_notebook_html(template: str, **values: Any) -> str:
    """A Jinja template as a notebook's output. Values stay text: the classes keep MathJax from typesetting `$a$`."""
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{_compiled(template).render(values)}</div>\n'


def _cells(metrics: Metrics, names: Sequence[str]) -> list[str]:
    formatted = {name: format_number(value) for name, value in metrics.items()}
    return [formatted.get(name, "") for name in names]


@functools.cache
def _compiled(template: str) -> Any:
    import jinja2

    def as_shown(value: Any) -> str:
        return escape_controls(str(value))

    return jinja2.Environment(autoescape=True, finalize=as_shown, trim_blocks=True).from_string(template)
