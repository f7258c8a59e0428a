"""Renders the HTML that a notebook shows."""

import functools
from typing import Any

from ...components.system.wording import escape_controls


def render_notebook_html(template: str, **values: Any) -> str:
    """A Jinja template as a notebook's output. Values stay text: the classes keep MathJax from typesetting `$a$`."""
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{_compiled(template).render(values)}</div>\n'


@functools.cache
def _compiled(template: str) -> Any:
    import jinja2

    def as_shown(value: Any) -> str:
        return escape_controls(str(value))

    return jinja2.Environment(autoescape=True, finalize=as_shown, trim_blocks=True).from_string(template)
