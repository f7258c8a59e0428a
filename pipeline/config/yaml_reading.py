"""Parses a config's YAML, with few implicit types and with limits on what aliases may expand to."""

import itertools
import re
from typing import Any

import yaml

from ...components.system.wording import format_bytes

# The limits hold with every alias written out. Aliases of aliases multiply, so a few hundred bytes can stand for
# gigabytes.
MAX_BYTES = 2_000_000
MAX_LEVELS = 32
_MAX_VALUES = 100_000
# The only plain scalars that are not text. `no`, `on`, `007`, `12:30` and `2024_01` are column names and cells.
_IMPLICIT_TYPES = {
    "null": r"~|null|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9]\d*|[1-9]\d{0,2}(_\d{3})+)",
    "float": r"-?((0|[1-9]\d*)?\.\d+([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": "<<",
}


class YamlLimitError(yaml.MarkedYAMLError):
    """The YAML is valid, but too large or too deep."""

    def __init__(self, problem: str, event: Any) -> None:
        super().__init__(problem=problem, problem_mark=event.start_mark)


def parse_yaml(text: str | bytes) -> Any:
    """The plain data in `text`. Raises `yaml.YAMLError`, also for a key that is set twice."""
    return yaml.load(text, _Loader)


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._values = 0
        self._bytes = 0
        self._level = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Builds the next node, and counts it against the limits."""
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            self._count_alias(event, node, self._level + 1)
            return node
        self._level += 1
        self._count(event, getattr(event, "value", ""), self._level)
        node = super().compose_node(parent, index)
        self._level -= 1
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
        return node

    def _count_alias(self, event: Any, node: Any, level: int) -> None:
        """Counts the node that an alias stands for as if it were written out again."""
        if node.end_mark is None:
            raise YamlLimitError(f"the alias {event.anchor} is inside itself", event)
        if isinstance(node, yaml.ScalarNode):
            self._count(event, node.value, level)
            return
        self._count(event, "", level)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = itertools.chain.from_iterable(children)
        for child in children:
            self._count_alias(event, child, level + 1)

    def _count(self, event: Any, text: str, level: int) -> None:
        self._values += 1
        self._bytes += len(text)
        if level > MAX_LEVELS:
            raise YamlLimitError(f"it is nested over {MAX_LEVELS} levels deep", event)
        if self._values > _MAX_VALUES or self._bytes > MAX_BYTES:
            limits = f"{_MAX_VALUES:,} values or {format_bytes(MAX_BYTES)}"
            raise YamlLimitError(f"with any aliases written out, it has over {limits}", event)

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):  # As for `!!int x`, or an integer of 5,000 digits.
            problem = f"this value cannot be read as {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key.value, str):
            continue
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        seen.add(key.value)


for _tag, _pattern in _IMPLICIT_TYPES.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
