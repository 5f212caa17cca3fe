"""Compiles a function, interprets its IR after every pass, and compares each with CPython."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import wgfuse
from support.oracle import assert_same, in_cpython
from support.tuned import EAGER_SUBGROUPS, EAGER_WORKGROUPS
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter import Interpreter, UndefinedBehaviour
from wgfuse.compiler.passes import manager
from wgfuse.compiler.passes.common import exits, pooling, rerolling
from wgfuse.compiler.passes.cpu import polling
from wgfuse.compiler.passes.gpu import predication, slicing
from wgfuse.compiler.pipeline import WIDE_INTEGERS, compile_kernel, decision_for
from wgfuse.compiler.targets import CpuTarget, GpuTarget, Target
from wgfuse.core.tuning import Tuning
from wgfuse.fusion.unpacking import assembled, unpack

RESULT_WORDS = 2**18  # Enough for any test. The true size is known only after the last pass.
JUNK = 0xDEADBEEF
STEPS = 10_000  # Statements. Few programs need more for all their rows, and those get fewer rows.
STEPS_IN_ALL = 300_000  # Past this, the remaining passes are checked together, after the last.

# Most passes leave a small kernel alone. Each of these lowers the thresholds of some.
PAUSES = {slicing: {"SHORT_FUEL": 0, "GRAIN": 0}, polling: {"POLL_FUEL": 16}}
SOME_PAUSES = {slicing: {"SHORT_FUEL": 0, "GRAIN": 16, "TEAM_GRAINS": 1}}
LARGE = {
    rerolling: {"BUDGET": 0, "MIN_REPEATS": 2, "MIN_SAVING": 1, "MOST_LEFT": 1.5},
    pooling: {"MAX_CARRIED": 0},
    predication: {"MAX_BRANCHES": 0},
    exits: {"MAX_NESTED_EXITS": 1},
}


class Setting(NamedTuple):
    target: Target
    thresholds: dict
    dtype: str | None = None
    fuel: int = 40
    fast_math: bool = False
    decisions: frozenset = frozenset()


class Run(NamedTuple):
    after: str  # The name of the pass.
    rows: list[int]
    faults: dict  # The site, for each of those rows that raised.
    results: object


_WIDE = frozenset([WIDE_INTEGERS])
_NATIVE = {"int64": True, "float64": True}
_NVIDIA = {**_NATIVE, "spare_lanes": 10, "hardware": True, "nvidia": True, "strict": False}
_NVIDIA |= {"spare_bindings": 2, "private_array": 64}
SETTINGS = {
    "page": Setting(GpuTarget(Tuning(workgroups=())), PAUSES, "float32"),
    "software": Setting(
        GpuTarget(Tuning(workgroups=(), software=True, **_NATIVE)),
        LARGE,
        fuel=10_000,
        decisions=_WIDE,
    ),
    "nvidia": Setting(GpuTarget(Tuning(workgroups=(), **_NVIDIA)), {}, "float32", fuel=300),
    "teams": Setting(
        GpuTarget(Tuning((4,), workgroups=(), **_NVIDIA)), EAGER_SUBGROUPS | SOME_PAUSES
    ),
    "cpu": Setting(CpuTarget(Tuning(widths=(8,))), PAUSES | LARGE),
}
# A team costs the interpreter as much as many rows, so only programs with arrays are run in these.
IN_WORKGROUPS = {
    "workgroup": Setting(
        GpuTarget(Tuning(workgroups=(8,), workgroup_words=400)), EAGER_WORKGROUPS | SOME_PAUSES
    ),
    "workgroups": Setting(
        GpuTarget(Tuning((2,), workgroups=(4,), groups=(2,), **_NVIDIA)),
        EAGER_WORKGROUPS | SOME_PAUSES,
    ),
}


_NUMBERED = ir.Value, ir.Local, ir.Label


def structure(kernel):
    """Equal for two kernels that differ only in the identity of their values and labels."""
    numbers = {}

    def plain(thing):
        if isinstance(thing, _NUMBERED):
            if thing not in numbers:
                facts = getattr(thing, "type", None), getattr(thing, "size", None)
                numbers[thing] = len(numbers), *facts
            return numbers[thing]
        if isinstance(thing, tuple):
            return tuple(map(plain, thing))
        return len(thing) if isinstance(thing, list) else thing

    statements = [
        (type(each), [plain(getattr(each, name)) for name in each.__slots__ if name != "born"])
        for each in ir.walk(kernel.body)
    ]
    scratch = [(plain(array), start) for array, start in kernel.scratch.items()]
    return (
        statements,
        scratch,
        kernel.lanes,
        kernel.width,
        kernel.claims_registers,
        [*kernel.routines],
    )


@contextmanager
def watching(setting, on_change, on_pass=lambda step: None):
    """`on_change` gets the front end's kernel, and then the result of each pass that changes it."""
    last = None

    def observe(kernel, step):
        nonlocal last
        if kernel.name:  # A routine has none. It is run as part of the kernels that call it.
            on_pass(step)
            before, last = last, structure(kernel)
            if before != last:
                on_change(kernel, step.__name__ if before else "the front end")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manager, "OBSERVERS", [*manager.OBSERVERS, observe])
        for module, values in setting.thresholds.items():
            for name, value in values.items():
                patch.setattr(module, name, value)
        yield


class Call:
    def __init__(self, setting, function, batch, shared, forgiving=False):
        fused = wgfuse.fuse(function, dtype=setting.dtype, fast_math=setting.fast_math)
        self._call = call = fused._call((batch, *shared), {}, None)
        self._setting, self.count, self.rows = setting, call.rows, []
        self.steps = 0
        self._options = call._request.options._replace(forgiving=forgiving)
        self._inputs = call.arguments.contents()
        self._inputs[call._request.threads.index] = call.rows

    def compile(self, decisions=frozenset()):
        decisions |= self._setting.decisions
        request = self._call._request._replace(options=self._options._replace(decisions=decisions))
        return compile_kernel(request, self._setting.target, self._call.value_of)

    def run(self, kernel, name):
        """The first kernel decides the rows: all of them, or as many as `STEPS` allows."""
        results = np.full(RESULT_WORDS, JUNK, np.uint32)
        interpreter = Interpreter(
            kernel,
            {"inputs": self._inputs, "results": results},
            fuel=self._setting.fuel,
            safe_indexing=isinstance(self._setting.target, GpuTarget),
        )
        shuffled = np.random.default_rng(0).permutation(self.count).tolist()
        affordable = (row for row in shuffled if interpreter.steps < STEPS)
        try:
            sites = {row: interpreter.run(row) for row in self.rows or affordable}
        except UndefinedBehaviour as error:
            pytest.fail(f"After {name}: {error}")
        self.rows, self.steps = sorted(sites), self.steps + interpreter.steps
        return Run(name, self.rows, {row: site for row, site in sites.items() if site}, results)


def after_each_pass(setting, function, batch, *shared, forgiving=False):
    """Gives a `Run` for each pass that changed the kernel.

    As `map` does, it compiles again if a row needs wider integers.
    """
    call, decisions = Call(setting, function, batch, shared, forgiving), frozenset()

    def on_change(kernel, name):
        if call.steps < STEPS_IN_ALL:
            runs.append(call.run(kernel, name))
        else:
            waiting.append((kernel, name))

    while True:
        runs, waiting, call.steps = [], [], 0
        with watching(setting, on_change):
            outputs = call.compile(decisions).outputs
        if waiting:
            runs.append(call.run(waiting[-1][0], " or ".join(name for _, name in waiting)))
        wanted = set(map(decision_for, runs[0].faults.values())) - {None}
        if wanted <= decisions:
            break
        decisions |= wanted
    return [
        run._replace(results=assembled(outputs, unpack(outputs, run.results, call.count)))
        for run in runs
    ]


def _only(rows, results):
    if isinstance(results, np.ndarray):
        return results[rows]
    if isinstance(results, tuple):
        return tuple(_only(rows, item) for item in results)
    fields = results if isinstance(results, dict) else vars(results)
    return {name: _only(rows, item) for name, item in fields.items()}


def assert_every_pass_keeps_the_meaning(setting, function, batch, *shared, note="", **tolerances):
    expected = in_cpython(function, batch, *shared)
    for name, rows, faults, found in after_each_pass(setting, function, batch, *shared):
        where = f"after {name}{note}"
        assert not faults, where
        pair = _only(rows, found), _only(rows, expected)
        assert_same(*pair, **tolerances, where=where, dtype=setting.dtype)
