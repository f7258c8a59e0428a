"""Turns a function from a notebook's cell into the source of a file that needs nothing from the notebook."""

import ast
import dis
import inspect
import linecache
import math
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...components.system.errors import ConfigError
from ...components.tables.frames import describe_type

_MAX_CONSTANT_CHARACTERS = 100_000  # A larger constant is data, and does not belong in a source file.


class _NotStorableError(Exception):
    """The function cannot be stored. The message says why, in words that follow "as"."""


def import_path(value: Any) -> str | None:
    """`package.module:name`, if that finds `value` in another process too, and otherwise None."""
    module_name = str(getattr(value, "__module__", ""))
    name = str(getattr(value, "__name__", ""))
    module = sys.modules.get(module_name)
    # A cell, or a file that was run by its path, has no spec.
    is_importable = module_name != "__main__" and getattr(module, "__spec__", None)
    if is_importable and getattr(module, name, None) is value:
        return f"{module_name}:{name}"
    return None


def source_of(function: Any, key: str) -> str:
    """The text of a file that defines `function`, with the imports, functions and constants that it uses now.

    Raises `ConfigError`, naming the config `key`, if it uses anything else.
    """
    name = getattr(function, "__name__", "")
    try:
        if not isinstance(function, FunctionType):
            raise _NotStorableError(f"it is {describe_type(function)}, and no plain function")
        file = _SourceFile()
        file.add(name, function)
        return file.text()
    except _NotStorableError as reason:
        if not name.isidentifier():
            name = "function"
        raise ConfigError(
            f"{key}: the function cannot be stored with the run, as {reason}. Put it, with all that it uses, in a cell "
            f"that starts with `%%writefile own.py`, and give 'own.py:{name}' instead."
        ) from None


class _SourceFile:
    """A Python file that is built up name by name. Each definition follows those that it uses."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}  # By the names that the file has so far.
        self._imports: set[str] = set()
        self._definitions: list[str] = []

    def text(self) -> str:
        imports = "\n".join(sorted(self._imports))
        return "\n\n\n".join([imports, *self._definitions]).lstrip() + "\n"

    def add(self, name: str, value: Any) -> None:
        """Adds the import or the definition that makes `name` mean `value`."""
        if name in self._values:
            if self._values[name] is not value:
                raise _NotStorableError(f"it uses two things named {name}")
            return
        self._values[name] = value
        if isinstance(value, ModuleType):
            self._imports.add(f"import {_aliased(value.__name__, name)}")
            return
        path = import_path(value)
        if path:
            module, _, name_in_module = path.partition(":")
            self._imports.add(f"from {module} import {_aliased(name_in_module, name)}")
        elif isinstance(value, FunctionType):
            self._add_function(name, value)
        elif isinstance(value, type):
            self._add_class(name, value)
        else:
            self._definitions.append(f"{name} = {_constant_source(name, value)}")

    def _add_function(self, name: str, function: FunctionType) -> None:
        tree = _parse_definition(function)
        tree.name = name
        _remove_annotations(tree)
        _replace_defaults(tree, function)
        used = _values_used_by(function)
        for used_name in sorted(used):
            self.add(used_name, used[used_name])
        self._import_submodules(tree, used)
        source = ast.unparse(tree)
        try:
            compile(source, name, "exec")
        except SyntaxError:  # It has a `nonlocal`.
            raise _NotStorableError(f"{name} changes a variable of the function around it") from None
        self._definitions.append(source)

    def _add_class(self, name: str, cls: type) -> None:
        """Python keeps no source for a cell's class, but each of its methods knows the cell and a line in the class."""
        methods = [value for value in vars(cls).values() if isinstance(value, FunctionType)]
        for method in map(inspect.unwrap, methods):
            tree = _class_around(method.__code__, cls.__qualname__)
            if tree:
                break
        else:
            raise _NotStorableError(f"it uses {name}, a class that has no method or was made in a function")
        tree.name = name
        source = ast.unparse(tree)
        names = set(_global_names(compile(source, name, "exec")))
        used = {used_name: method.__globals__[used_name] for used_name in names if used_name in method.__globals__}
        for used_name in sorted(used):
            self.add(used_name, used[used_name])
        self._import_submodules(tree, used)
        self._definitions.append(source)

    def _import_submodules(self, tree: ast.AST, used: dict[str, Any]) -> None:
        """After `import scipy.stats`, the function refers only to the name `scipy`. This finds the rest."""
        for node in ast.walk(tree):
            if not isinstance(node, ast.Attribute):
                continue
            dotted_name = ast.unparse(node)
            package = dotted_name.partition(".")[0]
            if getattr(used.get(package), "__name__", None) == package and dotted_name in sys.modules:
                self._imports.add(f"import {dotted_name}")


def _aliased(original: str, name: str) -> str:
    if original == name:
        return name
    return f"{original} as {name}"


def _parse_definition(function: FunctionType) -> ast.FunctionDef:
    if function.__code__.co_name == "<lambda>":
        raise _NotStorableError("it is or uses a lambda that has no `def` around it")
    try:
        source = inspect.getsource(function.__code__)
    except OSError:
        raise _NotStorableError(f"Python has not kept the source of {function.__name__}") from None
    if source[0].isspace():
        source = f"if True:\n{source}"  # Taking the indentation off would change the strings that span lines.
    tree = ast.parse(source).body[0]
    if isinstance(tree, ast.If):
        tree = tree.body[0]
    if not isinstance(tree, ast.FunctionDef) or tree.decorator_list or hasattr(function, "__wrapped__"):
        raise _NotStorableError(f"{function.__name__} has a decorator")
    return tree


def _class_around(code: CodeType, name: str) -> ast.ClassDef | None:
    """The class of that name at the top of a cell or a script, if it holds the function with this `code`."""
    for node in ast.parse("".join(linecache.getlines(code.co_filename))).body:
        holds_code = node.lineno <= code.co_firstlineno <= (node.end_lineno or 0)
        if holds_code and isinstance(node, ast.ClassDef) and node.name == name:
            return node
    return None


def _remove_annotations(tree: ast.FunctionDef) -> None:
    """The names in a signature's annotations are not stored, so they would be undefined."""
    tree.returns = None
    for node in ast.walk(tree.args):
        if isinstance(node, ast.arg):
            node.annotation = None


def _replace_defaults(tree: ast.FunctionDef, function: FunctionType) -> None:
    """Puts in the defaults' values. They were computed when the cell ran, from names that may have changed since."""

    def literal(value: Any) -> ast.expr:
        return ast.parse(_constant_source(f"a default of {tree.name}", value), mode="eval").body

    tree.args.defaults = [literal(value) for value in function.__defaults__ or ()]
    keyword_defaults = function.__kwdefaults__ or {}
    tree.args.kw_defaults = []
    for parameter in tree.args.kwonlyargs:
        default = None
        if parameter.arg in keyword_defaults:
            default = literal(keyword_defaults[parameter.arg])
        tree.args.kw_defaults.append(default)


def _values_used_by(function: FunctionType) -> dict[str, Any]:
    """By name, the globals and the variables of enclosing functions that `function` reads."""
    namespace = function.__globals__
    used = {name: namespace[name] for name in _global_names(function.__code__) if name in namespace}
    used.update(inspect.getclosurevars(function).nonlocals)
    return used


def _global_names(code: CodeType) -> Iterator[str]:
    """The names that `code`, or a function or class inside it, looks up outside."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (name for name in _global_names(constant) if name != "__name__")


def _constant_source(name: str, constant: Any) -> str:
    """A Python expression for a number, a text, or containers of them. `name` is what a message calls it."""

    def source(value: Any) -> str:
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind is dict:
            return "{" + ", ".join(f"{source(key)}: {source(item)}" for key, item in value.items()) + "}"
        if kind in (set, frozenset):
            return f"{kind.__name__}([{', '.join(sorted(map(source, value)))}])"
        if kind is list:
            return f"[{', '.join(map(source, value))}]"
        if kind is tuple and len(value) == 1:
            return f"({source(value[0])},)"
        if kind is tuple:
            return f"({', '.join(map(source, value))})"
        description = describe_type(value)
        if isinstance(value, type):
            description = "a class of the notebook"
        if value is constant:
            raise _NotStorableError(f"it uses {name}, which is {description}")
        raise _NotStorableError(f"it uses {name}, which holds {description}")

    try:
        text = source(constant)
    except RecursionError:
        raise _NotStorableError(f"it uses {name}, which holds itself") from None
    if len(text) > _MAX_CONSTANT_CHARACTERS:
        raise _NotStorableError(f"it uses {name}, which takes over {_MAX_CONSTANT_CHARACTERS:,} characters to write")
    return text
