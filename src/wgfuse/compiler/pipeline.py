"""The compiler from end to end: a function and a description of its arguments, to a kernel."""

from __future__ import annotations

import ast
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FunctionType
from typing import NamedTuple

from wgfuse.compiler.emit.llvm.kernel import emit_llvm
from wgfuse.compiler.emit.wgsl.function import emit_function
from wgfuse.compiler.emit.wgsl.kernel import WORKGROUP_SIZE, emit_wgsl
from wgfuse.compiler.frontend import calls, entry, results, rooms, scalars, source
from wgfuse.compiler.frontend.context import Context, Diverted, Retry
from wgfuse.compiler.frontend.host import Guard
from wgfuse.compiler.frontend.results import Output, Outputs
from wgfuse.compiler.frontend.rooms import MAX_ELEMENTS, SPARE
from wgfuse.compiler.frontend.values import Number, same
from wgfuse.compiler.inputs import Input, Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library import LIBRARY
from wgfuse.compiler.passes import (
    math_forms,
    polling,
    read_ahead,
    registers,
    slicing,
    unrolling,
    workarounds,
)
from wgfuse.compiler.passes.biases import add_biases_first
from wgfuse.compiler.passes.carry import carry_values
from wgfuse.compiler.passes.dead_code import remove_dead_code
from wgfuse.compiler.passes.exits import lower_exits
from wgfuse.compiler.passes.flattening import flatten_loops
from wgfuse.compiler.passes.forgiving import forgive_faults
from wgfuse.compiler.passes.shared_draws import share_draws
from wgfuse.compiler.passes.simplify import simplify
from wgfuse.compiler.passes.team_plans import plan_team
from wgfuse.compiler.passes.teams import form_teams
from wgfuse.compiler.passes.temporaries import remove_temporaries
from wgfuse.compiler.passes.widening import widen
from wgfuse.core.errors import CompileError
from wgfuse.core.program import Binding, Kernel, Language, Variant, Words
from wgfuse.core.tuning import PORTABLE, Tuning

__all__ = [
    "MAX_ELEMENTS",
    "SPARE",
    "Compiled",
    "Options",
    "Output",
    "Outputs",
    "Request",
    "compile_function",
    "compile_kernel",
    "syntax_of",
    "text_of",
]

MAX_DEPTH = 50  # Browsers allow 127 levels, and count some of these twice. Lavapipe allows 80.
MAX_LOOP_DEPTH = 18
SLICING_DEPTH = 10  # Levels that slicing may add. It adds one of loops at most.
_PYTHON_FRAMES = 5_000

_lock = threading.RLock()


class Options(NamedTuple):
    closes_tick: bool = False  # Whether it is the last kernel of its stage.
    double: bool = False  # Floats and words have 64 bits. Only for the CPU.
    fast_math: bool = False
    forgiving: bool = False  # A thread that raises just ends.
    spare: int = SPARE  # Items, for a list or an array whose length has no bound.


class Request(NamedTuple):
    """Each of `threads` threads is to call `function(*args, **kwargs)`."""

    name: str
    function: object
    args: tuple[Input, ...]
    threads: Word
    kwargs: tuple[tuple[str, Input], ...] = ()
    results: ir.Buffer | None = None  # Where to store what it returns.
    options: Options = Options()


@dataclass(frozen=True, eq=False)
class Compiled:
    kernel: Kernel
    constants: Words  # For the buffer "constants".
    lanes: int  # The threads to dispatch for each of the request's.
    scratch_words: int  # That they need together, of the buffer "scratch".
    guesses_room: bool  # Whether some of that depends on the option `spare`.
    pauses: bool  # Whether its threads pause when their fuel runs out.
    regroups: bool  # Whether a runner may then move rows to other threads.
    fuel: int | None  # The most that a GPU thread needs, if it cannot pause.
    outputs: Output | Outputs | None  # None if the function cannot return.
    result_words: int
    guards: tuple[Guard, ...]
    specialised: Mapping[Word, object]
    functions: tuple[FunctionType, ...]  # All that went into it.

    def holds(self, value_of: Callable[[Word], object]) -> bool:
        """Whether this code is right for these arguments, and for the globals as they are now."""
        return all(same(value_of(word), value) for word, value in self.specialised.items()) and all(
            guard() for guard in self.guards
        )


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
    request: Request, language: Language, tuning: Tuning, value_of: Callable[[Word], object]
) -> Compiled:
    """`value_of` gives the present value of an argument, should the kernel need it baked in."""
    with _lock, _deep_stack(), _precision(request.options.double):
        decisions: frozenset[Hashable] = frozenset()
        while True:
            cx = Context(LIBRARY, decisions)
            try:
                return _compile(cx, request, language, tuning, value_of)
            except Retry as retry:
                decisions |= retry.decisions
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


def compile_function(name: str, function: object, arity: int) -> str:
    """The WGSL of a function that takes so many floats and gives one."""
    given, results = ir.Buffer("given"), ir.Buffer("results", writable=True)
    with _lock, _deep_stack(), _precision(False):
        cx = Context(LIBRARY, frozenset())
        body = cx.block
        words = (cx.load(given, ir.F32, ir.const(ir.I32, word)) for word in range(arity))
        value = calls.call(cx, function, [Number(word, numpy=True) for word in words], {})
        assert isinstance(value, Number)
        cx.block.append(ir.Store(results, ir.ZERO, scalars.operand(cx, value, ir.F32)))
        kernel = ir.Kernel(name, ir.Value(ir.I32), (given, 0), body, cx.host.constants(), False)
        return emit_function(optimise(kernel, "wgsl", Options(), PORTABLE), arity)


@contextmanager
def _precision(double: bool) -> Iterator[None]:
    token = ir.DOUBLE.set(double)
    try:
        yield
    finally:
        ir.DOUBLE.reset(token)


@contextmanager
def _deep_stack() -> Iterator[None]:
    """The evaluator recurses as the user's code nests, at ten or so frames a level."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _PYTHON_FRAMES)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _compile(
    cx: Context,
    request: Request,
    language: Language,
    tuning: Tuning,
    value_of: Callable[[Word], object],
) -> Compiled:
    thread, body, count = ir.Value(ir.I32, "thread"), cx.block, request.threads
    arguments = entry.Arguments(cx, thread, value_of)
    outputs, result_words = None, 0
    with suppress(Diverted):
        args = [arguments.value(arg) for arg in request.args]
        kwargs = {name: arguments.value(arg) for name, arg in request.kwargs}
        value = calls.call(cx, request.function, args, kwargs)
        if request.results:
            results.point_at(cx, request.function)
            threads = Number(cx.load(count.buffer, ir.I32, ir.const(ir.I32, count.index)))
            stores = results.Results(cx, request.results, thread, threads)
            outputs, result_words = stores.store(value), stores.words

    arguments.check_sharing()
    guesses_room = rooms.settle(cx, body, request.options.spare)
    constants = cx.host.constants()
    threads_at = count.buffer, count.index
    kernel = ir.Kernel(
        request.name, thread, threads_at, body, constants, request.options.closes_tick
    )
    kernel = optimise(kernel, language, request.options, tuning)
    _check_depth(cx, kernel.body)
    kernel = prepare_for_long_work(kernel, language, tuning)
    _check_depth(cx, kernel.body, depth=-SLICING_DEPTH, loops=-1)
    emitted = emit_wgsl(kernel, tuning) if language == "wgsl" else emit_llvm(kernel)
    bindings = [Binding(buffer.name, buffer.writable) for buffer in emitted.buffers]
    variants = (Variant(language, emitted.source, emitted.requires),)
    group = WORKGROUP_SIZE if language == "wgsl" else kernel.width
    return Compiled(
        Kernel(request.name, variants, tuple(bindings), group, emitted.fault_sites),
        constants,
        kernel.lanes,
        kernel.lanes * kernel.scratch_words,
        guesses_room,
        kernel.pauses,
        kernel.regroups,
        kernel.fuel,
        outputs,
        result_words,
        tuple(cx.host.guards.values()),
        {word: value_of(word) for word in cx.decisions if isinstance(word, Word)},
        tuple(cx.functions),
    )


def optimise(kernel: ir.Kernel, language: Language, options: Options, tuning: Tuning) -> ir.Kernel:
    """The passes, in order."""
    kernel = _tidied(kernel)
    if remove_temporaries(kernel, language):
        kernel = _tidied(kernel)
    kernel = _for_gpu(kernel, options, tuning) if language == "wgsl" else _for_cpu(kernel, options)
    if options.forgiving:
        forgive_faults(kernel)
    lower_exits(kernel)
    remove_dead_code(kernel)
    if language == "wgsl":
        workarounds.hide_exit_limits(kernel)
        workarounds.break_remainder_chains(kernel)
        workarounds.keep_float_meaning(kernel)
        return kernel
    return kernel if options.double else widen(kernel, tuning)


def _tidied(kernel: ir.Kernel) -> ir.Kernel:
    kernel = simplify(kernel)
    remove_dead_code(kernel)
    return kernel


def _for_gpu(kernel: ir.Kernel, options: Options, tuning: Tuning) -> ir.Kernel:
    if (plan := plan_team(kernel, tuning)).lanes > 1:
        kernel = _tidied(form_teams(kernel, plan))
    kernel = simplify(kernel, unrolling.loops_to_unroll(kernel, tuning))
    registers.split_arrays(kernel)
    remove_dead_code(kernel)
    math_forms.choose_forms(kernel, options.fast_math)
    registers.lift_loads(kernel, tuning)
    kernel = _tidied(kernel)
    add_biases_first(kernel)
    carry_values(kernel)
    if tuning.spare_lanes:
        kernel = workarounds.claim_registers(kernel, tuning)
        for step in read_ahead.merge_passes, read_ahead.load_early, read_ahead.add_offsets_last:
            kernel = _tidied(kernel) if step(kernel) else kernel
    return kernel


def _for_cpu(kernel: ir.Kernel, options: Options) -> ir.Kernel:
    """Loops stay loops, which LLVM unrolls as it sees fit."""
    registers.split_arrays(kernel)
    remove_dead_code(kernel)
    if not options.double:
        math_forms.choose_forms(kernel, fast_math=False)
    kernel = simplify(kernel)
    carry_values(kernel)
    return kernel


def prepare_for_long_work(kernel: ir.Kernel, language: Language, tuning: Tuning) -> ir.Kernel:
    """The last passes. What they add is not pure, so no other pass may follow them."""
    if language == "wgsl":
        if not tuning.software:
            flatten_loops(kernel, MAX_DEPTH)
            share_draws(kernel)
        return slicing.slice_long_work(kernel)
    polling.add_polls(kernel)
    return kernel


def _check_depth(cx: Context, block: list[ir.Statement], depth: int = 0, loops: int = 0) -> None:
    if depth > MAX_DEPTH or loops > MAX_LOOP_DEPTH:
        cx.give_up(
            f"This function nests too deeply: the limits are {MAX_DEPTH} levels, and "
            f"{MAX_LOOP_DEPTH} of loops, counting those in the functions that it calls.",
            "Replace a long chain of `elif` with a look-up in a tuple or an array.",
        )
    for statement in block:
        for inner in ir.blocks(statement):
            _check_depth(cx, inner, depth + 1, loops + isinstance(statement, ir.For | ir.Loop))
