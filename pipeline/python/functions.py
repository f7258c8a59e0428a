"""A function that was defined in a notebook's cell, as the source of a file that needs nothing from the notebook."""

import ast
import dis
import inspect
import math
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...components.system.errors import ConfigError
from ...components.tables.frames import describe_type

_MOST_CHARACTERS = 100_000  # Of one constant.


class _UnfitError(Exception):
    """Why the function cannot leave the notebook."""


def import_path(value: Any) -> str | None:
    """`package.module:name`, if that finds `value` in another process too."""
    module, name = str(getattr(value, "__module__", "")), str(getattr(value, "__name__", ""))
    home = sys.modules.get(module)
    # A cell, or a file that was run by its path, has no spec.
    is_importable = module != "__main__" and getattr(home, "__spec__", None)
    return f"{module}:{name}" if is_importable and getattr(home, name, None) is value else None


def source_of(function: Any, key: str) -> str:
    """It comes with the imports, functions and constants that it uses, as they are now."""
    name, file = getattr(function, "__name__", ""), _File()
    try:
        if not isinstance(function, FunctionType):
            raise _UnfitError(f"it is {describe_type(function)}, and no plain function")
        file.add(name, function)
        return file.text()
    except _UnfitError as why:
        shown = name if name.isidentifier() else "function"
        raise ConfigError(
            f"{key}: the function cannot be stored with the run, as {why}. Put it, with all that it uses, in a cell "
            f"that starts with `%%writefile own.py`, and give 'own.py:{shown}' instead."
        ) from None


class _File:
    def __init__(self) -> None:
        self._bound: dict[str, Any] = {}
        self._imports: set[str] = set()
        self._definitions: list[str] = []

    def text(self) -> str:
        return "\n\n\n".join(["\n".join(sorted(self._imports)), *self._definitions]).lstrip() + "\n"

    def add(self, name: str, value: Any) -> None:
        if name in self._bound:
            if self._bound[name] is not value:
                raise _UnfitError(f"it uses two things named {name}")
            return
        self._bound[name] = value
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}" + ("" if value.__name__ == name else f" as {name}"))
        elif path := import_path(value):
            module, _, own = path.partition(":")
            self._imports.add(f"from {module} import {own}" + ("" if own == name else f" as {name}"))
        elif isinstance(value, FunctionType):
            self._add_function(name, value)
        else:
            self._definitions.append(f"{name} = {_constant(name, value)}")

    def _add_function(self, name: str, function: FunctionType) -> None:
        tree = _definition(function)
        tree.name, tree.returns = name, None
        for argument in ast.walk(tree.args):  # The names in annotations do not come along.
            if isinstance(argument, ast.arg):
                argument.annotation = None
        # Defaults were worked out when the cell ran, from names that may have changed since.
        by_keyword = function.__kwdefaults__ or {}
        tree.args.defaults = [_default(name, value) for value in function.__defaults__ or ()]
        tree.args.kw_defaults = [
            _default(name, by_keyword[one.arg]) if one.arg in by_keyword else None for one in tree.args.kwonlyargs
        ]
        used = {one: function.__globals__[one] for one in _globals(function.__code__) if one in function.__globals__}
        used |= inspect.getclosurevars(function).nonlocals
        for other in sorted(used):
            self.add(other, used[other])
        for node in ast.walk(tree):  # After `import scipy.stats`, the name is that of the package alone.
            first, _, rest = ast.unparse(node).partition(".") if isinstance(node, ast.Attribute) else ("", "", "")
            if getattr(used.get(first), "__name__", None) == first and f"{first}.{rest}" in sys.modules:
                self._imports.add(f"import {first}.{rest}")
        source = ast.unparse(tree)
        try:
            compile(source, name, "exec")
        except SyntaxError:
            raise _UnfitError(f"{name} changes a variable of the function around it") from None
        self._definitions.append(source)


def _definition(function: FunctionType) -> ast.FunctionDef:
    if function.__code__.co_name == "<lambda>":
        raise _UnfitError("it is or uses a lambda that has no `def` around it")
    try:
        source = inspect.getsource(function.__code__)
    except OSError:
        raise _UnfitError(f"Python has not kept the source of {function.__name__}") from None
    # Taking the indentation off would change the strings that span lines.
    tree: Any = ast.parse(f"if True:\n{source}" if source[0].isspace() else source).body[0]
    tree = tree.body[0] if isinstance(tree, ast.If) else tree
    if not isinstance(tree, ast.FunctionDef) or tree.decorator_list or hasattr(function, "__wrapped__"):
        raise _UnfitError(f"{function.__name__} has a decorator")
    return tree


def _globals(code: CodeType) -> Iterator[str]:
    """The names that `code`, or a function or class inside it, looks up outside."""
    yield from (one.argval for one in dis.get_instructions(code) if one.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from (name for name in _globals(inner) if name != "__name__")


def _default(function: str, value: Any) -> ast.expr:
    return ast.parse(_constant(f"a default of {function}", value), mode="eval").body


def _constant(name: str, value: Any) -> str:
    def spelled(one: Any) -> str:
        kind = type(one := one.item() if isinstance(one, np.number | np.bool_ | np.str_) else one)
        if kind is float and not math.isfinite(one):
            return f"float('{one}')"
        if one is None or kind in (bool, int, float, str, bytes, range):
            return repr(one)
        if kind is dict:
            return "{" + ", ".join(f"{spelled(key)}: {spelled(inner)}" for key, inner in one.items()) + "}"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(spelled, one)))}])"
        if kind in (list, tuple):
            inside = ", ".join(map(spelled, one))
            return f"[{inside}]" if kind is list else f"({inside}{',' * (len(one) == 1)})"
        what = "a class of the notebook" if isinstance(one, type) else describe_type(one)
        raise _UnfitError(f"it uses {name}, which {'is' if one is value else 'holds'} {what}")

    try:
        text = spelled(value)
    except RecursionError:
        raise _UnfitError(f"it uses {name}, which holds itself") from None
    if len(text) > _MOST_CHARACTERS:
        raise _UnfitError(f"it uses {name}, which takes over {_MOST_CHARACTERS:,} characters to write")
    return text
