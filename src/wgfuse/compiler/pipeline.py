"""The compiler from end to end: a function and a description of its arguments, to a kernel."""

from __future__ import annotations

import ast
import gc
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from wgfuse.compiler.emit.wgsl.function import emit_function
from wgfuse.compiler.frontend import entry, results, source
from wgfuse.compiler.frontend.evaluator import Evaluator
from wgfuse.compiler.frontend.live.guards import Guards
from wgfuse.compiler.frontend.live.host import Host
from wgfuse.compiler.frontend.memory import capacities
from wgfuse.compiler.frontend.memory.capacities import DEFAULT_CAPACITY, MAX_ELEMENTS
from wgfuse.compiler.frontend.numbers import powers
from wgfuse.compiler.frontend.results import Output, Outputs
from wgfuse.compiler.frontend.state.context import Context, Unreachable
from wgfuse.compiler.frontend.state.decisions import (
    BROADCASTS,
    IN_ORDER,
    WATCH_RANGE,
    WIDE_INTEGERS,
    WITHOUT_CACHES,
    Retry,
)
from wgfuse.compiler.frontend.values import Number, same
from wgfuse.compiler.inputs import ArrayInput, Group, Input, Origin, Static, Word, walk
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.passes.analysis import code_size
from wgfuse.compiler.passes.analysis.obstacles import Parallelism, find_parallelism
from wgfuse.compiler.routines import routine_of, routines_for
from wgfuse.compiler.targets import GpuTarget, Target
from wgfuse.core.errors import CompileError, Hazard, NegativePower, OutOfBits, UnequalLengths
from wgfuse.core.precision import Precision
from wgfuse.core.program import Binding, CompiledKernel, FaultSite, Variant, Words

__all__ = [
    "BROADCASTS",
    "DEFAULT_CAPACITY",
    "IN_ORDER",
    "MAX_ELEMENTS",
    "WATCH_RANGE",
    "WIDE_INTEGERS",
    "Compilation",
    "CompileOptions",
    "Output",
    "Outputs",
    "Request",
    "compile_function",
    "compile_kernel",
    "decision_for",
    "magnitude_of",
    "survey",
    "syntax_of",
    "text_of",
]

SLICING_DEPTH = 10  # Levels that slicing may add. It adds one of loops at most.
_PYTHON_FRAMES = 5_000
_YOUNG_OBJECTS = 500_000  # So many may be made between two runs of the garbage collector.

_lock = threading.RLock()

T = TypeVar("T")


class CompileOptions(NamedTuple):
    closes_tick: bool = False  # Whether it is the last kernel of its stage.
    precision: Precision = None
    fast_math: bool = False
    forgiving: bool = False  # A thread that raises just ends.
    default_capacity: int = DEFAULT_CAPACITY  # For a list or an array whose length has no bound.
    decisions: frozenset[Hashable] = frozenset()  # To start with, such as `WIDE_INTEGERS`.
    explained: bool = False  # Whether to find the compilation's `parallelism`.


class Request(NamedTuple):
    """Each of `threads` threads is to call `function(*args, **kwargs)`."""

    name: str
    function: object
    args: tuple[Input, ...]
    threads: Word
    kwargs: tuple[tuple[str, Input], ...] = ()
    results: ir.Buffer | None = None  # Where to store what it returns.
    options: CompileOptions = CompileOptions()

    @property
    def inputs(self) -> tuple[Input, ...]:
        return Static(self.function), *self.args, *(arg for _, arg in self.kwargs)

    def walk(self) -> Iterator[Input]:
        return (inner for given in self.inputs for inner in walk(given))


@dataclass(frozen=True, eq=False)
class Compilation:
    kernel: CompiledKernel
    constants: Words  # For the buffer "constants".
    lanes: int  # The threads to dispatch for each of the request's.
    workgroup: int  # If they make up whole workgroups, the size of each.
    scratch_words: int  # That they need together, of the buffer "scratch".
    uses_default_capacity: bool  # Whether some of that depends on the option `default_capacity`.
    pauses: bool  # Whether its threads pause when their fuel runs out.
    refills: bool  # Whether they take rows from a queue, so that there may be fewer of them.
    fuel: int | None  # The most that a GPU thread needs, if it cannot pause.
    float64: bool  # Whether it does arithmetic in that.
    outputs: Output | Outputs | None  # None if the function cannot return.
    result_words: int
    guards: Guards
    specialised: Mapping[Word, object]
    magnitudes: Mapping[Word, int]  # Those of the arguments by which its team was chosen.
    changed: frozenset[Origin]  # The arguments that a row changes its own copy of.
    inlined: tuple[weakref.ref[FunctionType], ...]
    parallelism: Parallelism

    @property
    def functions(self) -> list[FunctionType]:
        """All that went into it, and still exist."""
        return [function for each in self.inlined if (function := each())]

    def holds(self, request: Request, value_of: Callable[[Word], object]) -> bool:
        """Whether this code is right for these arguments, and for the globals as they are now."""
        baked = all(same(value_of(word), value) for word, value in self.specialised.items())
        for word, magnitude in self.magnitudes.items():
            baked = baked and magnitude_of(value_of(word)) == magnitude
        return baked and self.guards.hold() and not (self.changed and self._aliased(request))

    def _aliased(self, request: Request) -> bool:
        """Whether an argument that it changes is now an object that it also reads as a global."""
        origins = (getattr(given, "origin", None) for given in request.walk())
        return any(it and it in self.changed and self.guards.reach(it.live) for it in origins)


def magnitude_of(number: Any) -> int:
    """It is within a factor of two, so a kernel serves all calls of about the same size."""
    size = abs(int(number))
    return (size and 1 << size.bit_length() // 2 * 2) * (-1 if number < 0 else 1)


def syntax_of(function: object) -> source.FunctionNode | None:
    """A function's source is read once, so asking early keeps it while the file still matches."""
    if isinstance(function, FunctionType):
        with suppress(source.SourceError):
            return source.find(function)[1]
    return None


def text_of(function: FunctionType) -> str:
    """The source of a function that has been compiled, with its decorators and its indent."""
    file, node = source.find(function)
    if isinstance(node, ast.Lambda):  # The rest of its line is no part of it.
        return ast.unparse(node)
    lines = file.lines[function.__code__.co_firstlineno - 1 : node.end_lineno]
    return "\n".join(line.rstrip() for line in lines)


def compile_kernel(
    request: Request, target: Target, value_of: Callable[[Word], object]
) -> Compilation:
    """`value_of` gives the present value of an argument, should the kernel need it baked in."""
    return _retrying(request, lambda cx: _compile(cx, request, target, value_of))


def survey(request: Request, value_of: Callable[[Word], object]) -> Host:
    """What the front end reads of live objects, up to the point of any refusal.

    Plain Python may fill a cache at any time, so it looks behind caches if it can.
    """

    def attempt(cx: Context) -> None:
        hosts.append(cx.host)
        arguments = entry.ArgumentReader(cx, ir.Value(ir.I32, "thread"), value_of)
        with suppress(Unreachable):
            _call(cx, request, arguments)

    hosts: list[Host] = []
    for decisions in {WIDE_INTEGERS, WITHOUT_CACHES}, {WIDE_INTEGERS}:
        options = request.options._replace(decisions=frozenset(decisions))
        with suppress(CompileError):
            _retrying(request._replace(options=options), attempt)
            break
    return hosts[-1]


def _retrying(request: Request, attempt: Callable[[Context], T]) -> T:
    with _compiling():
        decisions, spent = request.options.decisions, 0
        while True:
            cx = Evaluator(LIBRARY, decisions, request.options.precision, spent)
            try:
                return attempt(cx)
            except Retry as retry:
                decisions, spent = decisions | retry.decisions, spent + cx.steps
            except RecursionError:
                del cx.frames[3:-1]
                cx.give_up("This is nested too deeply to compile.", "Split it into several steps.")
            except (
                ArithmeticError,
                AssertionError,
                AttributeError,
                LookupError,
                TypeError,
                ValueError,
            ) as error:
                raise CompileError(
                    f"The compiler did not expect this: {error!r}.",
                    "Check that it runs as plain Python. If so, this is a fault in wgfuse: write "
                    "it another way, and please report it.",
                    cx.calls(),
                ) from None


def decision_for(site: FaultSite) -> Hashable | None:
    """The decision with which a kernel that faulted there would get further, if there is one."""
    if site.exception is NegativePower:
        return powers.as_float_at(site.location)
    cures: dict[type, Hashable] = {
        OutOfBits: WIDE_INTEGERS,
        UnequalLengths: BROADCASTS,
        Hazard: IN_ORDER,
    }
    return cures.get(site.exception)


def compile_function(name: str, function: object, arity: int) -> str:
    """The WGSL of a function that takes so many float32s and gives one."""
    with _compiling():
        return emit_function(name, routine_of(function, arity, "float32", GpuTarget))


@contextmanager
def _compiling() -> Iterator[None]:
    """Lets one thread at a time compile, with Python's settings changed to suit that.

    The evaluator recurses as the user's code nests, at ten or so frames a level. The passes make
    many small objects, and the garbage collector would spend a fifth of the time on them.
    """
    with _lock:
        limit, (young, *older) = sys.getrecursionlimit(), gc.get_threshold()
        try:
            sys.setrecursionlimit(limit + _PYTHON_FRAMES)
            gc.set_threshold(young and max(young, _YOUNG_OBJECTS), *older)  # Zero turns it off.
            yield
        finally:
            gc.set_threshold(young, *older)
            sys.setrecursionlimit(limit)


def _call(cx: Context, request: Request, arguments: entry.ArgumentReader) -> object:
    for given in request.walk():
        if isinstance(given, Static):
            cx.host.guards.root(given.value)
        elif isinstance(given, Group):
            cx.host.guards.root(given.cls)
            cx.host.watch_class(given.cls)
    args = [arguments.value(arg) for arg in request.args]
    kwargs = {name: arguments.value(arg) for name, arg in request.kwargs}
    return cx.call(request.function, args, kwargs)


def _compile(
    cx: Context,
    request: Request,
    target: Target,
    value_of: Callable[[Word], object],
) -> Compilation:
    cx.teams = isinstance(target, GpuTarget) and bool(target.tuning.workgroups)
    thread, body, count = ir.Value(ir.I32, "thread"), cx.block, request.threads
    arguments = entry.ArgumentReader(cx, thread, value_of)
    outputs, result_words = None, 0
    with suppress(Unreachable):
        value = _call(cx, request, arguments)
        if request.results:
            results.point_at(cx, request.function)
            threads = Number(cx.load(count.buffer, ir.I32, ir.const(ir.I32, count.index)))
            stores = results.Results(cx, replace(request.results, write_once=True), thread, threads)
            outputs, result_words = stores.store(value), stores.words

    changed = arguments.check_sharing()
    uses_default_capacity = capacities.resolve(cx, body, request.options.default_capacity)
    constants = cx.host.constants()
    threads_at = count.buffer, count.index
    words = {(word.buffer, word.index): word for word in (count, *cx.words.values())}
    # The passes leave cycles of garbage, which must not keep the call's arrays alive.
    values = {word: value_of(word) for word in words.values()}
    magnitudes: dict[Word, int] = {}

    def magnitude(buffer: ir.Buffer, index: int) -> int | None:
        word = words.get((buffer, index))
        return magnitudes.setdefault(word, magnitude_of(values[word])) if word else None

    closes_tick = request.options.closes_tick
    kernel = ir.Kernel(request.name, thread, threads_at, body, constants, closes_tick)
    kernel = replace(kernel, magnitude=magnitude, alignments=_alignments(request))
    may_guess = IN_ORDER not in cx.decisions and not request.options.forgiving
    kernel = target.simplify(replace(kernel, may_guess=may_guess))
    parallelism = find_parallelism(kernel) if request.options.explained else Parallelism()
    kernel = target.optimise(kernel, request.options.fast_math, request.options.forgiving)
    parallelism = parallelism.as_divided(kernel) if request.options.explained else parallelism
    _check_depth(cx, target, kernel.body)
    _check_size(cx, target, kernel)
    float64 = any(map(_computes_in_float64, ir.walk(kernel.body)))
    kernel = target.lower(kernel, routines_for(kernel, target))
    _check_depth(cx, target, kernel.body, depth=-SLICING_DEPTH, loops=-1)
    emitted = target.emit(kernel)
    bindings = tuple(Binding(buffer.name, buffer.writable) for buffer in emitted.buffers)
    variants = (Variant(target.language, emitted.source, emitted.requires),)
    group, sites = target.workgroup_size(kernel), emitted.fault_sites
    phased = kernel.lanes > kernel.workgroup > 0 and kernel.pauses
    return Compilation(
        CompiledKernel(request.name, variants, bindings, group, sites, phased, clamped=True),
        kernel.constants,
        kernel.lanes,
        kernel.workgroup,
        kernel.lanes * kernel.scratch_words + kernel.row_scratch_words,
        uses_default_capacity,
        kernel.pauses,
        kernel.refill is not None,
        kernel.fuel,
        float64,
        outputs,
        result_words,
        cx.host.guards,
        {word: value_of(word) for word in cx.decisions if isinstance(word, Word)},
        magnitudes,
        changed,
        tuple(map(weakref.ref, cx.functions)),
        parallelism,
    )


def _alignments(request: Request) -> dict[tuple[ir.Buffer, int], int]:
    arrays = (given for given in request.walk() if isinstance(given, ArrayInput))
    return {
        (array.offset.buffer, array.offset.index): array.alignment
        for array in arrays
        if isinstance(array.offset, Word)
    }


def _computes_in_float64(statement: ir.Statement) -> bool:
    """To convert an argument or a result costs next to nothing."""
    conversion = isinstance(statement, ir.Let) and statement.op.startswith("to_")
    return ir.on_float64(statement) and not conversion


def _check_size(cx: Context, target: Target, kernel: ir.Kernel) -> None:
    if (limit := target.max_size) is None:
        return
    size = code_size.FOR_NATIVE_64.of(kernel, kernel.body)
    if size > limit:
        cx.give_up(
            f"This function is too large for a software adapter, which would take many minutes to "
            f"compile it: it counts for {size:,} operations, and the limit is {limit:,}.",
            'Use device="cpu", or keep its numbers in arrays and loop over those.',
        )


def _check_depth(
    cx: Context, target: Target, block: list[ir.Statement], depth: int = 0, loops: int = 0
) -> None:
    if depth > target.max_depth or loops > target.max_loop_depth:
        cx.give_up(
            f"This function nests too deeply: the limits are {target.max_depth} levels, and "
            f"{target.max_loop_depth} of loops, counting those in the functions that it calls.",
            "Join conditions with `and`, or leave early with `return` or `continue`.",
        )
    for statement in block:
        for inner in ir.blocks(statement):
            _check_depth(
                cx, target, inner, depth + 1, loops + isinstance(statement, ir.For | ir.Loop)
            )
