"""Digests of an objective and its data, which tell one problem from another.

They cover the user's code that can be reached, and the globals, closures and attributes that it
names. They leave out comments, layout and file names, and take installed libraries by name alone.
So they are the same in every process, on every device, and with every version of wgfuse.
Checkpoints hold them and peers compare them: whatever changes a digest needs new versions of both.
"""

from __future__ import annotations

import ast
import collections
import dataclasses
import dis
import functools
import hashlib
import importlib
import numbers
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum, EnumType
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgfuse.compiler.pipeline import syntax_of
from wgfuse.core.random import Random

_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "pandas", "scipy", "wgfuse"} - {
    "__main__"
}
_SEES_ALL_FIELDS = {"asdict", "astuple"}


def fingerprint(*parts: object, real: DTypeLike = np.float64, seeds: bool = True) -> list[str]:
    """One digest for each part. Code in one part decides which attributes count in all.

    Arrays of floats count as a kernel gets them, rounded to `real`. Without `seeds`, one `Random`
    is like another.
    """
    names: set[str] = set()
    while True:
        known = len(names)
        digests = [_Walk(names, np.dtype(real), seeds).digest(part) for part in parts]
        if len(names) == known:
            return digests


def _is_library(thing: Any) -> bool:
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__ or "")
    name = getattr(module, "__name__", "").partition(".")[0]
    # A user's own `model.py` or `code.py` may share its name with a module of Python's.
    file = getattr(module, "__file__", None) or sys.base_prefix
    return name in _LIBRARIES and (name not in sys.stdlib_module_names or sys.base_prefix in file)


class _Walk:
    def __init__(self, names: set[str], real: np.dtype[Any], seeds: bool) -> None:
        self._real, self._seeds = real, seeds
        self._names = names  # Every word in the code seen so far.
        self._seen: dict[int, tuple[int, object]] = {}

    def digest(self, root: object) -> str:
        """It keeps its own stack, as data may nest more deeply than Python recurses."""
        digest, pending = hashlib.sha256(), [root]
        while pending:
            label, inside = self._open(pending.pop())
            data = label if isinstance(label, bytes) else label.encode(errors="backslashreplace")
            digest.update(b"%d %d " % (len(data), len(inside)) + data)
            pending += inside
        return digest.hexdigest()

    def _open(self, value: Any) -> tuple[str | bytes, list[object]]:
        """What a value is, and what is inside it."""
        if isinstance(value, Enum):
            return f"member {value.name}", [value.value]
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str):
            self._names.add(value)  # For `getattr`.
        if value is None or isinstance(value, bytes | str | numbers.Number | range | slice):
            return repr(value), []
        if isinstance(value, tuple):
            return "sequence", [
                *value,
                *([value._fields, type(value)] if hasattr(value, "_fields") else []),
            ]
        if isinstance(value, set | frozenset):
            digests = (_Walk(self._names, self._real, self._seeds).digest(it) for it in value)
            return "set", [*sorted(digests)]
        if isinstance(value, MethodType):
            return "method", [value.__func__, value.__self__]
        if isinstance(value, Random):
            return f"random {value.seed if value.seeded and self._seeds else ''}", []
        if not isinstance(value, type | ModuleType | FunctionType) and hasattr(
            value, "__wrapped__"
        ):
            return self._open(value.__wrapped__)  # `fuse`, `njit`, `cache`, `staticmethod`.
        if id(value) in self._seen:
            return f"again {self._seen[id(value)][0]}", []
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, list | collections.deque | EnumType):
            return "sequence", [*value]
        if isinstance(value, Mapping):
            return "mapping", [*value, *value.values()]
        if hasattr(type(value), "__array__"):
            return _array(value, self._real)
        return self._code_or_object(value)

    def _code_or_object(self, value: Any) -> tuple[str, list[object]]:
        if isinstance(value, functools.partial):
            return "partial", [value.func, value.args, value.keywords]
        if isinstance(value, property | functools.cached_property):
            return "property", [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, FunctionType) and not _is_library(value):
            return self._function(value)
        if isinstance(value, type | ModuleType) and not _is_library(value):
            bases = value.__bases__ if isinstance(value, type) else ()
            return "namespace", [*bases, *self._used(vars(value))]
        if isinstance(name := getattr(value, "__name__", None), str):
            return f"library {name}", []
        return "object", self._instance(value)

    def _instance(self, value: Any) -> list[object]:
        cls = type(value)
        attributes: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            attributes |= {} if _is_library(base) else vars(base)
        for name, member in attributes.items():
            if isinstance(member, MemberDescriptorType):  # A slot.
                attributes[name] = getattr(value, name, None)
        attributes |= getattr(value, "__dict__", {})
        for name in "__init__", "__post_init__":  # They have run, and what they left is here.
            attributes.pop(name, None)
        if dataclasses.is_dataclass(cls) and self._names & _SEES_ALL_FIELDS:
            self._names.update(field.name for field in dataclasses.fields(cls))
        if _is_library(cls) and "kwds" in attributes:  # One of SciPy's frozen distributions.
            return [value.dist.name, value.args, value.kwds]
        return self._used(attributes)

    def _used(self, attributes: Mapping[str, Any]) -> list[object]:
        """Others, such as a log or an earlier result, may change freely."""

        def counts(name: str, value: object) -> bool:
            if name.startswith("__") and name.endswith("__"):
                return isinstance(value, FunctionType) and syntax_of(value) is not None
            return name in self._names or name[name.find("__", 1) :] in self._names

        used = sorted(name for name, value in attributes.items() if counts(name, value))
        return [(name, attributes[name]) for name in used]

    def _function(self, function: FunctionType) -> tuple[str, list[object]]:
        node, code = syntax_of(function), function.__code__
        words = list(_words(node)) if node else []
        self._names.update(words)
        read = {step.argval for step in _steps(code) if step.opname == "LOAD_GLOBAL"}
        imported = {step.argval for step in _steps(code) if step.opname == "IMPORT_NAME"}
        outer = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
        for name in imported:
            with suppress(ImportError, ValueError):  # A relative import is not followed.
                outer[name] = importlib.import_module(name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # It has not been assigned yet.
                outer[name] = cell.cell_contents
        defaults = function.__defaults__, function.__kwdefaults__
        return " ".join(words), [*defaults, *sorted(outer.items(), key=lambda item: item[0])]


def _array(value: Any, real: np.dtype[Any]) -> tuple[str | bytes, list[object]]:
    labels = [getattr(value, name) for name in ("index", "columns") if hasattr(value, name)]
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        return "items", [array.shape, *map(str, array.ravel()), *labels]
    floats = {"f": f"<f{real.itemsize}", "c": f"<c{2 * real.itemsize}"}
    with np.errstate(over="ignore"):
        plain = array.astype(floats.get(array.dtype.kind, "<i8"))
    return plain.tobytes(), [plain.dtype.kind, array.shape, *labels]


def _steps(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps(constant)


def _words(node: Any) -> Iterator[str]:
    """A syntax tree, less docstrings, annotations, and the empty fields that new Pythons add."""
    if isinstance(node, list):
        yield from (word for item in node for word in _words(item))
    elif isinstance(node, ast.Constant):
        yield node.value if isinstance(node.value, str) else repr(node.value)
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    elif isinstance(node, ast.AST):
        yield f"({type(node).__name__}"
        for name, field in ast.iter_fields(node):
            if name not in ("annotation", "returns", "decorator_list") and field not in (None, []):
                yield f"{name}="
                yield from _words(field)
        yield ")"
    else:
        yield str(node)
