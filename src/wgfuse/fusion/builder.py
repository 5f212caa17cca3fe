"""Builds a `Program` of several kernels, each written as a function in the Python subset."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import (
    BROADCASTS,
    IN_ORDER,
    WIDE_INTEGERS,
    Compilation,
    CompileOptions,
    Request,
    decision_for,
)
from wgfuse.compiler.targets import ANY_GPU, Target
from wgfuse.core import formula
from wgfuse.core.formula import Formula, Tree
from wgfuse.core.precision import Precision, float_dtype
from wgfuse.core.program import MAX_THREADS, BufferSpec, Dispatch, FaultSite, Program, Words, tag
from wgfuse.core.words import kernel_dtype, stored_dtype, to_words, words_of
from wgfuse.fusion.arguments import INPUTS, RESULTS, Arguments
from wgfuse.fusion.cache import compiled_for

_PLAN = inputs.Buffer("plan")  # One dispatch's thread count, scalars and array lengths.

# An integer that each dispatch sets for itself, and that the user's arguments may depend on.
SETTING = inputs.Word(_PLAN, 1)

# In a stage. A barrier across workgroups ends a run of it, so all of them are sent again.
USUAL_DISPATCHES = 8

_signature = functools.lru_cache(maxsize=256)(inspect.signature)


def _copy_of(thread: int, grid: int) -> int:
    return thread // max(grid, 1)


def _thread_in_copy(thread: int, grid: int) -> int:
    return thread % max(grid, 1)


def _start_of(copy: int, rows: int, row_words: int) -> int:
    return copy * rows * row_words


_GRID = inputs.Word(_PLAN, 2)  # Of one copy, in a kernel that is replicated.
_COPY = inputs.Computed(_copy_of, (inputs.Builtin.THREAD, _GRID))


@dataclass(frozen=True)
class ByCopy:
    """An argument of a replicated kernel: each copy gets `function(copy, *arguments)`."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


@dataclass(frozen=True)
class Variable:
    """An array that lives in one of the program's buffers."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    writable: bool = False
    copies: int | None = None  # If it is replicated. `shape` is then that of one copy.

    @property
    def whole(self) -> Variable:
        """The same array, with its copies along a first axis if it is replicated."""
        if self.copies is None:
            return self
        return replace(self, shape=(self.copies, *self.shape), copies=None)

    @property
    def out(self) -> Variable:
        """The same array, for a kernel that writes to it."""
        return replace(self, writable=True)


class _Call(NamedTuple):
    """All that a dispatch is made from."""

    request: Request
    grid: int
    plan: Arguments
    buffers: Mapping[str, str]  # The program's name for each of the kernel's.


class ProgramBuilder:
    """First axes, grids and a kernel's numbers may be formulas, which `recipe` then lists.

    `targets` is given the number of a kernel's threads, and says what to compile it for.
    """

    def __init__(
        self, targets: Callable[[int], Target] = lambda _: ANY_GPU, precision: Precision = None
    ) -> None:
        self.precision = precision
        self.real = float_dtype(precision)
        self.user = Arguments(precision=precision)  # The user's arguments, which all kernels share.
        self.compiled: dict[str, Compilation] = {}
        self._target_for = targets
        self._targets: dict[str, Target] = {}  # One name must mean one kernel.
        self._magnitudes: dict[str, Mapping[inputs.Word, int]] = {}  # Its first dispatch's.
        self._decisions: dict[str, frozenset[Hashable]] = {}
        self._calls: dict[Dispatch, _Call] = {}
        self._buffers: dict[str, BufferSpec] = {}
        self._scratch = 0
        self._copies: int | None = None
        self._sizes: dict[str, Tree] = {}
        self._words: list[tuple[str, int, str, Tree]] = []

    @property
    def specialised(self) -> set[inputs.Word]:
        """The arguments whose values some kernel has baked in."""
        return {word for each in self.compiled.values() for word in each.specialised}

    @property
    def functions(self) -> list[FunctionType]:
        return [function for each in self.compiled.values() for function in each.functions]

    @property
    def uses_workgroups(self) -> bool:
        """Whether whole workgroups share a row of some kernel."""
        return any(each.workgroup for each in self.compiled.values())

    def fits(self, max_words: int) -> bool:
        """Whether the scratch is within that, and 32 bits can number each grid's threads."""
        counted = all(each.threads <= MAX_THREADS for each in self._calls)
        return counted and formula.value_of(self._scratch) <= max_words

    def with_the_same_kernels(self) -> ProgramBuilder:
        """A new builder, in which each kernel keeps its team whatever the size of its grid."""
        other = ProgramBuilder(self._target_for, self.precision)
        other._targets, other._magnitudes = dict(self._targets), dict(self._magnitudes)
        return other

    @contextmanager
    def replicating(self, copies: int | None) -> Iterator[None]:
        """Inside, what is written for one of a thing is built for so many. None changes nothing.

        Each new array has that many copies, end to end. Each kernel runs on all of them in one
        dispatch, and its function sees only its own copy, and its thread's place in that.
        """
        outer, self._copies = self._copies, copies
        try:
            yield
        finally:
            self._copies = outer

    def array(self, name: str, dtype: DTypeLike, *shape: int) -> Variable:
        variable = Variable(name, kernel_dtype(np.dtype(dtype)), shape, copies=self._copies)
        self._reserve(name, math.prod(variable.whole.shape) * words_of(variable.dtype))
        return variable

    def data(self, name: str, values: NDArray[Any]) -> Variable:
        words, dtype = to_words(values, values.dtype), kernel_dtype(values.dtype)
        self._fill(name, np.tile(words, self._copies) if self._copies else words)
        return Variable(name, dtype, values.shape, copies=self._copies)

    def _reserve(self, name: str, words: int) -> str:
        if isinstance(words, Formula):
            self._sizes[name] = words.tree
        self._buffers[name] = BufferSpec(formula.value_of(words))
        return name

    def _fill(self, name: str, words: Words) -> str:
        self._buffers[name] = BufferSpec(len(words), words)
        return name

    def kernel(
        self,
        function: Callable[..., object],
        grid: int,
        *arguments: object,
        last: bool = False,
        forgiving: bool = False,
        fast_math: bool = False,
        int64: bool = False,
        returns: bool = False,
        setting: int = 0,
        large: bool = False,
        **keywords: object,
    ) -> Dispatch:
        """Runs `function(thread, tick, *arguments, **keywords)` on `grid` threads.

        A thread may write only its own elements. Numbers and first axes are run-time values, so
        calls that differ only in those share one kernel. `last` marks the end of a stage. With
        `forgiving`, a thread that raises just ends. With `returns`, what the function returns goes
        to the buffer "results", as for `map`. `setting` is the value of `SETTING`. Python's
        integers have 32 bits and fault past them, unless `int64` is set. A user's code needs that,
        or a caller who answers such a fault with `recompiled`. A `large` kernel's threads may
        each get whole workgroups, as a row of `map` may.
        """
        if self.user.tallies:
            raise TypeError(
                "Only `map` takes a `Tally`. Fill it from the best candidate afterwards."
            )
        plan = Arguments(_PLAN, precision=self.precision)
        each, grid = grid, grid * self._copies if self._copies else grid
        threads, _ = plan.word(grid), plan.word(setting)
        thread: inputs.Input = inputs.Builtin.THREAD
        if self._copies:
            thread = inputs.Computed(_thread_in_copy, (thread, plan.word(each)))
        described, bound = [], {INPUTS.name: INPUTS.name}
        given = _signature(function).bind(None, None, *arguments, **keywords).arguments
        for name, value in list(given.items())[2:]:
            if isinstance(value, Variable):
                bound[name] = value.name
            described.append((name, self._described(name, value, plan)))
        bound[_PLAN.name] = self._fill(f"plan_{len(self._buffers)}", plan.contents())
        for word, tree in plan.formulas.items():
            self._words.append((bound[_PLAN.name], word.index, word.stored.name, tree))

        name, args = function.__name__, (thread, inputs.Builtin.PROGRESS)
        options = CompileOptions(last, self.precision, fast_math, forgiving)
        results = RESULTS if returns else None
        request = Request(name, function, args, threads, tuple(described), results, options)
        target = self._target_for(formula.value_of(grid))
        changes = {"dispatches": USUAL_DISPATCHES} if large else {"workgroups": ()}
        self._targets.setdefault(name, target.retuned(**changes))
        self._decisions.setdefault(
            name, frozenset([BROADCASTS, IN_ORDER, *[WIDE_INTEGERS] * int64])
        )
        return self._dispatch(_Call(request, grid, plan, bound))

    def _dispatch(self, call: _Call) -> Dispatch:
        request, grid, plan, _ = call
        name, bound = request.name, dict(call.buffers)

        def value_of(word: inputs.Word) -> object:
            if word in self._magnitudes.get(name, ()):
                return self._magnitudes[name][word]
            return (plan if word.buffer == _PLAN else self.user).value_of(word)

        request = request._replace(
            options=request.options._replace(decisions=self._decisions[name])
        )
        compiled = compiled_for(request, self._targets[name], value_of)
        # The user's arguments are the same for all dispatches, and may yet be baked in.
        sized = compiled.magnitudes.keys() - compiled.specialised.keys()
        own = {word: compiled.magnitudes[word] for word in sized if word.buffer == _PLAN}
        self._magnitudes.setdefault(name, own)
        kernel = self.compiled.setdefault(name, compiled).kernel
        assert kernel == compiled.kernel, "One name must mean one kernel."
        assert plan.formulas.keys().isdisjoint(compiled.specialised), "A formula was baked in."

        bound["constants"] = self._fill(f"{kernel.name}_constants", compiled.constants)
        if compiled.scratch_words:
            self._scratch = formula.most(self._scratch, grid * compiled.scratch_words)
        bound["scratch"] = self._reserve("scratch", self._scratch)
        if request.results:
            bound[RESULTS.name] = self._reserve(RESULTS.name, grid * compiled.result_words)
        buffers = tuple(bound[each.name] for each in kernel.bindings)
        dispatch = Dispatch(name, buffers, formula.value_of(grid) * compiled.lanes)
        self._calls[dispatch] = call
        return dispatch

    def _described(self, name: str, value: object, plan: Arguments) -> inputs.Input:
        if isinstance(value, ByCopy):
            assert self._copies, "Only a replicated kernel has a copy."
            given = (plan.shared(argument, name) for argument in value.arguments)
            return inputs.Computed(value.function, (_COPY, *given))
        if not isinstance(value, Variable):
            return value if isinstance(value, inputs.Input) else plan.shared(value, name)
        rows, row = plan.word(value.shape[0]), value.shape[1:]
        buffer = inputs.Buffer(name, value.writable)
        kind = inputs.dtype_for(value.dtype), stored_dtype(value.dtype)
        if value.copies is None:
            return inputs.ArrayInput(buffer, *kind, (rows, *row))
        assert self._copies, "Other kernels take `whole`."
        start = inputs.Computed(_start_of, (_COPY, rows, inputs.Static(math.prod(row))))
        return inputs.ArrayInput(buffer, *kind, (rows, *row), start)

    def program(self, stages: Mapping[str, Sequence[Dispatch]]) -> Program:
        self._fill(INPUTS.name, self.user.contents())
        return self._assembled(stages)

    def recompiled(self, program: Program, name: str, site: FaultSite) -> Program | None:
        """The same program, with a kernel compiled again so that it gets past a fault, if it can.

        It cannot once a global that it reads has changed, as it would then be another function.
        That kernel's constants and the scratch are new buffers, and the others are the same ones.
        """
        decision = decision_for(site)
        if decision in (None, *self._decisions[name]) or not self.compiled[name].guards.hold():
            return None
        self._decisions[name] |= {decision}
        old, target = self.compiled.pop(name), self._targets[name]
        # It keeps its team, so that its sums keep their order.
        self._targets[name] = (
            target.retuned(workgroups=(old.workgroup,), groups=(old.lanes // old.workgroup,))
            if old.workgroup
            else target.retuned(lanes=(old.lanes,), workgroups=())
        )
        stages = {
            stage: [self._dispatch(self._calls[it]) if it.kernel == name else it for it in each]
            for stage, each in program.stages.items()
        }
        return self._assembled(stages)

    def _assembled(self, stages: Mapping[str, Sequence[Dispatch]]) -> Program:
        for stage in stages.values():
            tags = [tag(each.kernel) for each in stage]
            pausing = (tag(each.kernel) for each in stage if self.compiled[each.kernel].pauses)
            assert all(tags.count(each) == 1 for each in pausing), "A pause must name one dispatch."
        ticks = {name: tuple(dispatches) for name, dispatches in stages.items()}
        kernels = {name: each.kernel for name, each in self.compiled.items()}
        return Program(kernels, dict(self._buffers), ticks)

    def recipe(self, program: Program) -> dict[str, Any]:
        """How its program follows from the settings: `Recipe` in web/static/search/formula.js."""

        def threads_of(dispatch: Dispatch) -> Tree:
            lanes = self.compiled[dispatch.kernel].lanes
            return formula.tree_of(self._calls[dispatch].grid * lanes)

        threads = {name: list(map(threads_of, each)) for name, each in program.stages.items()}
        return {"sizes": self._sizes, "threads": threads, "words": self._words}
