"""The two ends of a kernel: its arguments coming in from buffers, and its results going out."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from wgfuse.compiler import inputs
from wgfuse.compiler.frontend import arrays, calls, scalars, source
from wgfuse.compiler.frontend.context import COPY_ROWS, Context, Frame
from wgfuse.compiler.frontend.host import strides_of
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Int,
    Number,
    Ref,
    Scope,
    Storage,
    assemble,
    describe,
    is_scalar,
    is_sequence,
)
from wgfuse.compiler.ir import nodes as ir


class Arguments:
    """Turns descriptions of inputs into values."""

    def __init__(
        self, cx: Context, thread: ir.Value, value_of: Callable[[inputs.Word], object]
    ) -> None:
        self._cx = cx
        self._thread = Number(thread)
        self._value_of = value_of
        self._made: dict[inputs.Input, object] = {}

    def value(self, given: inputs.Input) -> object:
        if isinstance(given, inputs.Group):
            items = {key: self.value(item) for key, item in given.items}
            if issubclass(given.cls, tuple):
                return assemble(given.cls, items.values())
            return Ref(given.cls, items)
        if given not in self._made:
            self._made[given] = self._leaf(given)
        return self._made[given]

    def finish(self, body: list[ir.Statement]) -> None:
        """What can only be settled once the whole function has been seen."""

    def _leaf(self, given: inputs.Input) -> object:
        cx = self._cx
        match given:
            case inputs.Builtin.THREAD:
                return self._thread
            case inputs.Builtin.PROGRESS:
                return Number(cx.op("progress"))
            case inputs.Static(value):
                return cx.host.adopt(value)
            case inputs.Call(function, args):
                return calls.call(cx, function, [self.value(arg) for arg in args], {})
            case inputs.Word() if given in cx.decisions:
                return self._value_of(given)
            case inputs.Word(buffer, index, type, numpy):
                word = cx.load(buffer, type, ir.const(ir.I32, index))
                return Number(word, numpy, frozenset([given]))
            case inputs.Row(tensor):
                return self._row(tensor)
        assert isinstance(given, inputs.Tensor)
        return self._tensor(given, Access.OUTPUT if given.buffer.writable else Access.SHARED)

    def _int(self, given: int | inputs.Word) -> Int:
        return given if isinstance(given, int) else scalars.index(self._cx, self.value(given), "")

    def _tensor(self, given: inputs.Tensor, access: Access) -> Array:
        shape = tuple(map(self._int, given.shape))
        strides = tuple(arrays.size(self._cx, shape[axis + 1 :]) for axis in range(len(shape)))
        offset = self._int(given.offset)
        if isinstance(offset, Number):  # Nothing is gained by specialising on it.
            offset = Number(offset.operand)
        storage = Storage(given.buffer, given.type, access)
        return Array(storage, offset, shape, strides, given.listed)

    def _row(self, given: inputs.Tensor) -> object:
        cx, batch = self._cx, self._tensor(given, Access.ROW)
        offset = arrays.position(cx, batch.offset, [self._thread], batch.strides[:1])
        row = dataclasses.replace(
            batch, offset=offset, shape=batch.shape[1:], strides=batch.strides[1:]
        )
        if not row.shape:
            return arrays.load(cx, row, ())
        return arrays.copy(cx, row, c_ordered=True) if COPY_ROWS in cx.decisions else row


@dataclass(frozen=True)
class Output:
    """One number or array that each thread returns.

    With n threads, the results start at word `start` * n, and lie in C order.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int


@dataclass(frozen=True)
class Outputs:
    """A tuple of results."""

    cls: type
    items: tuple[Output | Outputs, ...]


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
        if isinstance(value, tuple):
            return Outputs(type(value), tuple(map(self.store, value)))
        if not (is_scalar(value) or is_sequence(value) or isinstance(value, Array)):
            cx.refuse(
                f"This function returns {describe(value)}.",
                "Return a number, an array, or a tuple of them.",
            )
        result = arrays.numeric(cx, value)
        shape = arrays.fixed(cx, arrays.shape_of(result))
        kind = arrays.element_type_of(result)
        size = math.prod(shape)
        offset = arrays.position(cx, 0, [self._threads, self._thread], [self.words, size])
        storage = Storage(self._buffer, kind, Access.OUTPUT)
        arrays.assign(cx, Array(storage, offset, shape, strides_of(shape)), result)
        output = Output(np.dtype(ir.DTYPES[kind]), shape, self.words)
        self.words += size
        return output


def point_at(cx: Context, function: object) -> None:
    """Makes errors outside any call point to the definition of `function`, if it has one."""
    function = calls.unwrap(function)
    if isinstance(function, FunctionType):
        with contextlib.suppress(source.SourceError):
            file, node = source.find(function)
            scope = Scope(node=node, file=file, host=function, parent=None, trail=())
            cx.frames.append(Frame(scope, node))
