"""A run's record at a glance: its `repr`, and the HTML that a notebook shows for it."""

import functools
from typing import TYPE_CHECKING, Any

from ...components.system.wording import counted, escape_controls, format_list, format_number

if TYPE_CHECKING:
    from .record import Run

_MOST_METRICS, _MOST_WARNINGS = 12, 5
_PATHS = ("rejects", "report", "model", "pushed", "weights")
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


def as_text(run: "Run") -> str:
    split = run.headline_split
    names = dict.fromkeys([*run.headline_metrics(split)[:1], *run.metrics.get(split, {})])
    scores = format_list((f"{name} {format_number(run.metrics[split][name])}" for name in names), 4)
    parts = [f"Run {run.run_id} of {run.name}: {run.status}", scores and f"{split} {scores}"]
    parts += [reason[:160] for reason in _reasons(run)[:1]]
    parts.append(run.advice)
    parts += [counted(len(run.warnings), "warning")] if run.warnings else []
    return escape_controls(f"<{'; '.join(filter(None, parts))}>")


def as_html(run: "Run") -> str:
    rows = [f"{count:,} {split}" for split, count in {**run.rows, "rejected": run.rejected_rows}.items() if count]
    names = list(dict.fromkeys(name for metrics in run.metrics.values() for name in metrics))[:_MOST_METRICS]
    scores = [
        (heading, [format_number(metrics[name]) if name in metrics else "" for name in names])
        for split in run.metrics
        for heading, metrics in ((split, run.metrics[split]), (f"{split} baseline", run.baseline.get(split)))
        if metrics
    ]
    more = len(run.warnings) - _MOST_WARNINGS
    warnings = run.warnings[:_MOST_WARNINGS] + ([f"{more:,} more are in its `warnings`."] if more > 0 else [])
    paths = [(key, run.paths[key]) for key in _PATHS if key in run.paths]
    shown = dict(rows=", ".join(rows), reasons=_reasons(run), names=names, scores=scores, warnings=warnings)
    return render_notebook_html(_PAGE, run=run, paths=paths, **shown)


def render_notebook_html(template: str, **values: Any) -> str:
    """A Jinja template as a notebook's output. Values stay text: the classes keep MathJax from typesetting `$a$`."""
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{_compiled(template).render(values)}</div>\n'


@functools.cache
def _compiled(template: str) -> Any:
    import jinja2

    def shown(value: Any) -> str:
        return escape_controls(str(value))

    return jinja2.Environment(autoescape=True, finalize=shown, trim_blocks=True).from_string(template)


def _reasons(run: "Run") -> list[str]:
    return [*run.reasons, *filter(None, [run.error])]
