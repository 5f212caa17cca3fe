"""A kernel's results, going out to a buffer."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import source
from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.live import introspection
from wgfuse.compiler.frontend.live.host import strides_of
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.operations import coercion
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import CallFrame, Context
from wgfuse.compiler.frontend.syntax import calls
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Choice,
    Int,
    Number,
    Record,
    Ref,
    Scope,
    Storage,
    class_of,
    is_atom,
    is_scalar,
    is_sequence,
    specialisations_of,
    type_of,
)
from wgfuse.compiler.frontend.wording import describe, shape_text
from wgfuse.compiler.ir import nodes as ir
from wgfuse.core.errors import Unsupported
from wgfuse.core.words import words_of

_KINDS = "Return a number, an array, or a tuple, dict or dataclass of them."


@dataclass(frozen=True)
class Output:
    """One number or array that each thread returns.

    With n threads, the results start at word `start` * n, and lie in C order.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int
    stored: np.dtype[Any]  # What the buffer holds for a `dtype`.

    @property
    def words(self) -> int:
        """The number of words that each thread writes."""
        return math.prod(self.shape) * words_of(self.stored)


@dataclass(frozen=True)
class Outputs:
    """A tuple, dict or object of results, or the two parts of complex ones."""

    cls: Any
    items: tuple[Output | Outputs, ...]
    keys: tuple[Hashable, ...] = ()

    def assemble(self, values: Sequence[Any]) -> Any:
        if self.cls is type(None):
            return None
        if issubclass(self.cls, tuple):
            return tuple.__new__(self.cls, values)
        if self.cls is dict:
            return dict(zip(self.keys, values, strict=True))
        if self.cls is complex:
            whole = values[0].astype(np.result_type(*values, np.complex64))
            whole.imag = values[1]
            return whole
        made = self.cls.__new__(self.cls)
        for name, value in zip(self.keys, values, strict=True):
            object.__setattr__(made, str(name), value)
        return made


class Results:
    """Stores what a function returned, and describes how."""

    def __init__(self, cx: Context, buffer: ir.Buffer, thread: ir.Value, threads: Int) -> None:
        self._cx = cx
        self._buffer = buffer
        self._thread = Number(thread)
        self._threads = threads
        self.words = 0

    def store(self, value: object) -> Output | Outputs:
        cx = self._cx
        value = present(cx, value)
        cls = class_of(value)
        if value is None and any(map(_is_tally, cx.changed)):
            return Outputs(cls, ())
        if isinstance(value, tuple):
            return Outputs(cls, tuple(map(self.store, value)))
        if is_sequence(value) and calls.adapter_for(cx, [value]):
            value = cx.call(np.array, [value], {})
        if isinstance(value, Record) and value.cls.original == "complex":
            return Outputs(complex, tuple(map(self.store, value.fields)))
        named = cls in (dict, SimpleNamespace) or dataclasses.is_dataclass(cls)
        if isinstance(value, Ref) and named:
            contents = cx.contents(value)
            parts = (names.usable(cx, part, f"`{key}`") for key, part in contents.items())
            return Outputs(cls, tuple(map(self.store, parts)), tuple(contents))
        numeric = is_scalar(value) or is_sequence(value) or isinstance(value, Array)
        if not numeric and not protocols.special(cx, value, "__array__"):
            cx.refuse(f"This function returns {describe(value)}.", _KINDS)
        result = coercion.numeric(cx, value)
        sizes = arrays.shape_of(result)
        if varying := [size for size in sizes if isinstance(size, Number)]:
            cx.refuse(
                f"This function returns an array or a list of shape {shape_text(sizes)}, where n "
                "may differ from row to row.",
                "Copy it into an array of a fixed size, and return its length beside that.",
                specialisations_of(*varying),
            )
        shape = arrays.fixed(cx, sizes)
        kind = type_of(result)
        # The host would take longer to widen integers than the kernel does.
        type = ir.I64 if kind.numpy == np.int64 else cx.formats.type(kind)
        self.words += self.words % type.words
        steps = [self.words // type.words, math.prod(shape)]
        offset = arrays.position(cx, 0, [self._threads, self._thread], steps)
        storage = Storage(self._buffer, kind, type, Access.OUTPUT)
        coercion.assign(cx, Array(storage, offset, shape, strides_of(shape)), result)
        stored = ir.STORED[type]
        output = Output(stored if kind.floating else kind.numpy, shape, self.words, stored)
        self.words += output.words
        return output


def _is_tally(changed: object) -> bool:
    memory = changed.memory if isinstance(changed, Storage) else None
    return isinstance(memory, ir.Buffer) and memory.limbs > 0


def present(cx: Context, value: object) -> object:
    """A result that may be `None` on some paths. A row that takes one of them raises."""
    if isinstance(value, Choice) and any(x is not None and is_atom(x) for x in value.atoms):
        return value
    problem = "this function returns None. Return `math.nan` in its place"
    return choices.unless_none(cx, value, lambda: cx.fault(Unsupported, problem))


def point_at(cx: Context, function: object) -> None:
    """Makes errors outside any call point to the definition of `function`, if it has one."""
    function = introspection.unwrap(function)
    if isinstance(function, FunctionType):
        with contextlib.suppress(source.SourceError):
            file, node = source.find(function)
            scope = Scope(node=node, file=file, host=function, parent=None, trail=())
            cx.frames.append(CallFrame(scope, node))
