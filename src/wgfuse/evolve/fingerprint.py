"""Digests of an objective and its arguments, which tell one problem from another.

The compiler's front end evaluates the objective, and a digest covers just what that read: the
syntax of each function that it called, and each global, cell, attribute and member that it looked
up. So comments, layout and file names do not count, nor does the process or the device. The order
of the reads does not count either, so most changes to the compiler leave a digest as it is.
Peers compare digests: a change to how they are made needs a new version of their protocol.
"""

from __future__ import annotations

import ast
import functools
import hashlib
import numbers
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgfuse.compiler import inputs
from wgfuse.compiler.frontend.live.guards import is_mutable, parts_of
from wgfuse.compiler.frontend.live.host import DEFINITION, MISSING, Host, Label, fields_of
from wgfuse.compiler.frontend.live.introspection import generated, unwrap
from wgfuse.compiler.intrinsics import Surrogate
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.pipeline import CompileOptions, Request, survey, syntax_of
from wgfuse.core.random import Random
from wgfuse.evolve import search
from wgfuse.evolve.kernels import ranking
from wgfuse.evolve.problem import Problem
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.fusion.device_array import DeviceArray

_Node = tuple[str | bytes, list[object]]  # What a value is, and what is inside it.

# These fields of a syntax tree change no answer. What a decorator made is digested as an object.
_NO_MEANING = "annotation", "decorator_list", "returns"
_PACKAGES = "compiler", "core", "evolve", "fusion", "workloads"


def fingerprint(
    problem: Problem, real: DTypeLike = np.float64, seeds: bool = True
) -> tuple[str, str]:
    """The digests of the objective and of `args`.

    Arrays of floats count as rounded to `real`. Without `seeds`, one `Random` is like another.
    """
    builder = ProgramBuilder(precision=problem.space.precision)
    args, _ = search.arguments(problem, builder)
    space, user = problem.space, builder.user
    point = inputs.Buffer("point"), inputs.dtype_for(space.real), space.real, (len(space),)
    given = inputs.Static(problem.objective), inputs.ArrayInput(*point), search.names(space), args
    options = CompileOptions(precision=space.precision)
    host = survey(Request("score", _score, given, user.word(1), options=options), user.value_of)
    walk = functools.partial(_Walk, np.dtype(real), seeds, host)
    return walk().digest(problem.objective), walk().digest(problem.args)


def digest_of(data: object, real: DTypeLike = np.float64) -> str:
    """A digest of numbers, text and arrays, alone or in tuples. It is the same in every release."""
    return _Walk(np.dtype(real), True, Host(LIBRARY.surrogate, None)).digest(data)


def toolchain() -> dict[str, str]:
    """All that may give the same problem another fingerprint, or slightly other scores."""
    libraries = (sys.modules.get(name) for name in ("numpy", "pandas", "scipy"))
    versions = {each.__name__: each.__version__ for each in libraries if each}
    return {"wgfuse": _own_source(), "python": "{}.{}".format(*sys.version_info), **versions}


@functools.cache
def _own_source() -> str:
    """A version's number would not tell apart two builds between releases."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for name in _PACKAGES for path in (root / name).rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _score(objective: Callable[..., Any], point: Any, names: Any, args: Any) -> Any:
    return objective(ranking.as_given(point, names), *args)


class _Walk:
    def __init__(self, real: np.dtype[Any], seeds: bool, host: Host) -> None:
        self._real, self._seeds, self._host = real, seeds, host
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

    def _open(self, value: Any) -> _Node:
        if isinstance(value, Enum):
            return f"member {value.name}", [value.value, type(value), *self._reads(value)]
        if isinstance(value, np.generic):
            plain = value.item() if value.itemsize <= 8 or value.dtype.kind != "f" else float(value)
            return repr(plain), _narrow(value.dtype, self._real)
        if value is None or isinstance(value, bytes | str | numbers.Number | range | slice):
            return repr(value), []
        if isinstance(value, np.dtype | np.finfo | np.iinfo):
            return f"{type(value).__name__} {getattr(value, 'dtype', value)}", []
        if type(value) is tuple:
            return "sequence", [*value]
        if (parts := parts_of(value)) is not None:
            return "parts", [type(value), *parts]
        if isinstance(value, set | frozenset):
            walk = functools.partial(_Walk, self._real, self._seeds, self._host)
            return "set", [*sorted(walk().digest(item) for item in value)]
        if isinstance(value, Random):
            return f"random {value.seed if value.seeded and self._seeds else ''}", []
        if (plain := unwrap(value)) is not value and len(self._reads(value)) <= 1:
            return self._open(plain)  # `fuse`, `njit` and `cache` change no answer.
        if id(value) in self._seen:
            return f"again {self._seen[id(value)][0]}", []
        self._seen[id(value)] = len(self._seen), value
        return self._data(value) or self._object(value)

    def _data(self, value: Any) -> _Node | None:
        """Opens the kinds of value of which the compiler reads every part."""
        if type(value) is list:
            return "sequence", [*value]
        if type(value) is dict:
            return "mapping", [*value, *value.values()]
        if isinstance(value, np.ndarray | DeviceArray):
            return _array(np.asarray(value), self._real)
        if isinstance(value, Surrogate):
            return f"surrogate {value.original}", [*fields_of(value)]
        with suppress(TypeError):  # The compiler refuses it, if it is used.
            if (surrogate := LIBRARY.surrogate(value)) is not None:
                return self._data(surrogate)
        return None

    def _object(self, value: Any) -> _Node:
        reads = self._reads(value)
        if isinstance(value, ModuleType):
            return "module", reads
        if DEFINITION in self._host.reads.get(id(value), ()):
            return " ".join(_words(None if generated(value) else syntax_of(value))), reads
        if isinstance(value, type):
            return f"class {value.__name__}", [type(value), *reads]
        if isinstance(value, FunctionType) or not is_mutable(type(value)):
            with suppress(AttributeError):
                return f"library {value.__name__}", reads
        return "object", [type(value), *reads, *self._attributes(value)]

    def _reads(self, owner: object) -> list[object]:
        found = self._host.reads.get(id(owner), {}).items()
        return [*sorted((read for read in found if read[1] is not MISSING), key=_label)]

    def _attributes(self, value: object) -> Iterator[object]:
        """The compiler looks each attribute up in the class first, so that shows which it used.

        Others, such as a log or an earlier result, may change freely.
        """
        own = getattr(value, "__dict__", {})
        for label, member in sorted(self._host.reads.get(id(type(value)), {}).items(), key=_label):
            name = str(label[1]) if label[0] == "member" else ""
            if isinstance(member, MemberDescriptorType):
                yield name, getattr(value, name, None)
            elif name in own and not (
                isinstance(member, functools.cached_property) and self._reads(member)
            ):
                yield name, own[name]


def _label(read: tuple[Label, object]) -> str:
    return repr(read[0])


def _narrow(dtype: np.dtype[Any], real: np.dtype[Any]) -> list[object]:
    """The dtype's name, if it rounds or wraps differently from the usual dtype of its kind."""
    usual = {"b": 1, "i": 8, "f": real.itemsize, "c": 2 * real.itemsize, "u": 16}
    return [dtype.name] if dtype.itemsize < usual.get(dtype.kind, 0) else []


def _array(array: np.ndarray[Any, Any], real: np.dtype[Any]) -> _Node:
    if array.dtype.kind not in "biufc":
        return "items", [array.shape, *map(str, array.ravel())]
    float_limits = {"f": f"<f{real.itemsize}", "c": f"<c{2 * real.itemsize}"}
    with np.errstate(over="ignore"):
        plain = array.astype(float_limits.get(array.dtype.kind, "<i8"))
    return plain.tobytes(), [plain.dtype.kind, array.shape, *_narrow(array.dtype, real)]


def _words(tree: ast.AST | None) -> Iterator[str]:
    """A syntax tree, less docstrings, annotations, and the empty fields that new Pythons add."""
    pending: list[object] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += reversed(node)
        elif isinstance(node, ast.Constant):
            yield repr(node.value)
        elif not isinstance(node, ast.AST):
            yield str(node)
        elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            yield f"({type(node).__name__}"
            pending.append(")")
            for name, field in reversed(list(ast.iter_fields(node))):
                if name not in _NO_MEANING and field not in (None, []):
                    pending += field, f"{name}="
