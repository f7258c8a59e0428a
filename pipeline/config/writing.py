"""Writes a config as YAML for a person to edit, with each key's description as a comment."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.representer import SafeRepresenter
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from .checking import config_keys
from .documents import ConfigDocument, with_values
from .sections import Config
from .steps import FUNCTION_KEYS, names_file

_HEADING = "Every guess is written out here. Edit any of them, or remove one to have it worked out in each run."
_LEFT_OPEN = "These are left to each run, as a row that was not sampled may show another type."
# The sections of a template in their order, and the keys that are shown even at their defaults, as users set them.
_SHOWN_KEYS = {
    "data": ("window", "max_bad_rows", "drop", "missing", "compression"),
    "split": ("seed", "key"),
    "features": ("numbers", "categories", "exclude", "columns"),
    "model": (),
    "train": ("epochs", "batch_size", "learning_rate", "patience", "seed", "device"),
    "evaluate": ("thresholds", "slices", "max_drop", "max_drift"),
    "export": ("path",),
    "graph": ("extend",),
    "beam": ("workers",),
}
_PATH_KEYS = ("data.path", *FUNCTION_KEYS, "evaluate.pinned_schema", "export.path")
_BLOCK_LEVELS = 3  # Sections, keys and columns get a line each. Anything deeper stays on its line.
_COMMENT_COLUMN = 32
_UNLIMITED_WIDTH = 1 << 20  # So that no line is folded.
_FLOAT_DIGITS = 12  # Hides the rounding error of a computed share, such as 0.1 + 0.2.
_PLAIN_TEXT = re.compile(r"(?i)(?!(yes|no|on|off)$)[a-z_/.][\w./-]*")  # Every YAML reader takes this for text.


class ConfigTemplate:
    """What `rowmill init` writes into `folder`: the user's config, the guesses, and the most used other keys.

    A value that the user has stated goes before a guess. `labels` are the labels' names as the data has them.
    """

    def __init__(self, config: Config, folder: str, labels: Sequence[str]) -> None:
        self._config = config
        self._folder = folder
        self._labels = list(labels)
        self._guesses: ConfigDocument = {}
        self._left_open: list[str] = []
        self._comments: dict[str, str] = {}

    def guess(self, section: str, values: Mapping[str, object]) -> None:
        """Sets the guesses for a section, by key. They lead the section, in their order."""
        self._guesses[section] = dict(values)

    def leave_open(self, column_types: Mapping[str, str]) -> None:
        """Shows these columns' types as comments in `data.columns`, unless a guess states them."""
        guessed = self._guesses.get("data", {}).get("columns", {})
        self._left_open = [f"{name}: {kind}" for name, kind in column_types.items() if name not in guessed]

    def comment(self, key: str, text: str) -> None:
        """Puts `text` beside `section.key`, in place of the key's description."""
        self._comments[key] = text

    def as_yaml(self) -> str:
        """The text of the file."""
        return commented_yaml(self.as_json(), self._left_open, self._comments)

    def as_json(self) -> dict[str, Any]:
        """The content of the file as JSON data."""
        stated = self._config.stated
        resolved = self._config.model_dump(mode="json")
        document: ConfigDocument = {"version": 1, "name": self._config.resolved_name}
        for name, shown_keys in _SHOWN_KEYS.items():
            section = dict(self._guesses.get(name, {}))
            for key in shown_keys:
                section.setdefault(key, resolved[name][key])
            document[name] = section | stated.get(name, {})
        for name, section in stated.items():
            document.setdefault(name, section)
        document["data"]["label"] = self._labels
        if len(self._labels) == 1:
            document["data"]["label"] = self._labels[0]
        guessed_columns = self._guesses.get("data", {}).get("columns", {})
        document["data"]["columns"] = guessed_columns | stated["data"].get("columns", {})
        return self._with_relative_paths(document)

    def _with_relative_paths(self, document: ConfigDocument) -> ConfigDocument:
        paths = {}
        for key in _PATH_KEYS:
            section, name = key.split(".")
            if names_file(key, document[section].get(name)):
                paths[key] = self._relative_if_near(document[section][name])
        return with_values(document, paths | self._config.data.map_query_paths(self._relative_if_near))

    def _relative_if_near(self, path: str) -> str:
        """`path` relative to the file's folder, unless two levels above it, so that the project can move as a whole."""
        if not os.path.isabs(path):
            return path
        relative = os.path.relpath(path, self._folder)
        if relative.startswith("../.."):
            return path
        return relative


def commented_yaml(
    document: Mapping[str, Any], left_open: Sequence[str] = (), comments: Mapping[str, str] | None = None
) -> str:
    """`document` as YAML, with each key's description as a comment unless `comments` has another.

    `left_open` has entries of `data.columns` to show as comments.
    """
    texts = {key: field.description for key, field in config_keys()} | dict(comments or {})
    root = _to_node(document, _BLOCK_LEVELS)
    root.yaml_set_start_comment(_HEADING)
    for name, section in root.items():
        if not isinstance(section, CommentedMap):
            root.yaml_add_eol_comment(texts[name], name, _COMMENT_COLUMN)
            continue
        root.yaml_set_comment_before_after_key(name, "\n")
        for key in section:
            if f"{name}.{key}" in texts:
                section.yaml_add_eol_comment(texts[f"{name}.{key}"], key, _COMMENT_COLUMN)
    if left_open:
        comment = "\n".join([_LEFT_OPEN, *map(_printable, left_open)])
        root["data"].yaml_set_comment_before_after_key("columns", comment, indent=2)
    writer = YAML()
    writer.width = _UNLIMITED_WIDTH
    writer.representer.add_representer(type(None), SafeRepresenter.represent_none)  # `null`, and not nothing.
    text = io.StringIO()
    writer.dump(root, text)
    return text.getvalue()


def _printable(text: str) -> str:
    if text.isprintable():
        return text
    return ascii(text)[1:-1]


def _to_node(value: Any, block_levels: int) -> Any:
    """`value` in ruamel's types, which set its style. Mappings get a line for each key, `block_levels` deep."""
    if isinstance(value, dict):
        mapping = CommentedMap((_to_node(key, 0), _to_node(item, block_levels - 1)) for key, item in value.items())
        if block_levels > 0 and value:
            mapping.fa.set_block_style()
        else:
            mapping.fa.set_flow_style()
        return mapping
    if isinstance(value, list):
        sequence = CommentedSeq(_to_node(item, 0) for item in value)
        sequence.fa.set_flow_style()
        return sequence
    if isinstance(value, float):
        return round(value, _FLOAT_DIGITS)
    if not isinstance(value, str) or _PLAIN_TEXT.fullmatch(value):
        return value
    has_lines = re.fullmatch(r"\S.*\n.*", value, re.DOTALL)
    if block_levels > 0 and has_lines and value.replace("\n", "").isprintable():
        return LiteralScalarString(value)  # A query keeps its lines.
    return DoubleQuotedScalarString(value)
