"""Writes a config as YAML, with each key's description as a comment."""

import io
import re
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from .checking import config_keys
from .dotted_keys import Settings

_HEADING = "Every guess is written out here. Edit any of them, or remove one to have it worked out in each run."
_LEFT_OPEN = "These are left to each run, as a row that was not sampled may show another type."


def commented_yaml(document: Settings, left_open: Sequence[str] = ()) -> str:
    """`left_open` has entries of `data.columns` to show as comments."""
    fields, top = dict(config_keys()), _node(document, 3)
    top.yaml_set_start_comment(_HEADING)
    for name, section in top.items():
        if not isinstance(section, CommentedMap):
            top.yaml_add_eol_comment(fields[name].description, name, 32)
            continue
        top.yaml_set_comment_before_after_key(name, "\n")
        for key in (key for key in section if f"{name}.{key}" in fields):
            section.yaml_add_eol_comment(fields[f"{name}.{key}"].description, key, 32)
    if left_open:
        remarks = [_LEFT_OPEN, *(ascii(guess)[1:-1] if not guess.isprintable() else guess for guess in left_open)]
        top["data"].yaml_set_comment_before_after_key("columns", "\n".join(remarks), 2)
    writer = YAML()
    writer.width = 1 << 20
    writer.representer.add_representer(type(None), SafeRepresenter.represent_none)  # `null`, and not nothing.
    writer.dump(top, text := io.StringIO())
    return text.getvalue()


def _node(value: Any, depth: int) -> Any:
    """Mappings have a line for each key down to `depth`. Text is quoted unless every YAML reader takes it for text."""
    if isinstance(value, dict):
        node: Any = CommentedMap((_node(key, 0), _node(inner, depth - 1)) for key, inner in value.items())
        node.fa.set_block_style() if depth > 0 and value else node.fa.set_flow_style()
    elif isinstance(value, list):
        (node := CommentedSeq(_node(inner, 0) for inner in value)).fa.set_flow_style()
    elif (
        isinstance(value, str)
        and depth > 0
        and re.fullmatch(r"\S.*\n.*", value, re.DOTALL)
        and value.replace("\n", "").isprintable()
    ):
        node = LiteralScalarString(value)  # A query keeps its lines.
    elif isinstance(value, str) and not re.fullmatch(r"(?i)(?!(yes|no|on|off)$)[a-z_/.][\w./-]*", value):
        node = DoubleQuotedScalarString(value)
    else:
        node = round(value, 12) if isinstance(value, float) else value
    return node
