"""Who runs what, and in which forms. Forms that lost clearly on an H200 are left out."""

from dataclasses import replace
from typing import NamedTuple

from contest.cases import Case

WGFUSE, FAST_WGFUSE = "wgfuse", "wgfuse, fast math"
CUDA, FAST_CUDA, TRITON = "CUDA", "CUDA, fast math", "Triton"
JAX, JAX_WRITTEN_OUT = "JAX, array operations", "JAX, written out"
COMPILED, EAGER, NUMPY = "PyTorch, compiled", "PyTorch, eager", "NumPy"
PEERS = FAST_CUDA, CUDA, TRITON, JAX_WRITTEN_OUT, JAX, COMPILED, EAGER, NUMPY
SAME_GA, EVOSAX, CUPY = "JAX, the same GA", "evosax", "CuPy"
DISPATCHES, SUBMITS = "wgfuse, a dispatch a step", "wgfuse, a submit a step"
SOFTWARE, CPU_RUNNER, HOST = "wgfuse, software adapter", "wgfuse, CPU runner", "NumPy, per step"

ACROBOT = Case("acrobot-euler", 4096, 500)
LARGE = replace(ACROBOT, rows=262_144)
BACKTEST = Case("backtest", 10_000, 1500)
RASTRIGIN = Case("rastrigin", 4096, 2000)
MOUNTAINCAR = Case("mountaincar", 4096, 200)
NBODY = Case("nbody", 4096, 200)
PI = Case("pi", 4096, 100_000)
WORKLOADS = ACROBOT, LARGE, BACKTEST, RASTRIGIN, MOUNTAINCAR, NBODY, PI
SMALL = Case("sphere", 64, 8)

METHODS = "ga", "de", "snes"
SEARCHES = [replace(case, method=method) for case in (RASTRIGIN, ACROBOT) for method in METHODS]
ABLATION = [replace(ACROBOT, length=steps) for steps in (10, 50, 500, 5000)]
_HIDDEN = (16,), (48,), (32, 32), (48, 48), (64, 64), (96, 96), (128, 128)
SCALING = {
    "weights": [replace(ACROBOT, hidden=hidden) for hidden in _HIDDEN],
    "rows": [replace(ACROBOT, rows=rows) for rows in (409, 4096, 40_960, 409_600)],
    "steps": [replace(ACROBOT, length=steps) for steps in (50, 500, 5000)],
}


class Form(NamedTuple):
    maker: str
    options: tuple

    def __str__(self):
        words = (key if value is True else f"{key} {value}" for key, value in self.options if value)
        return ", ".join(words).replace("_", " ")


class Entry(NamedTuple):
    case: Case
    contestant: str
    form: Form

    def __str__(self):
        return f"{self.case}: {self.contestant} ({self.form})".removesuffix(" ()")


def _forms(maker, *variants, **common):
    return [Form(maker, tuple((common | options).items())) for options in variants or [{}]]


def _cuda(*shapes):
    shapes = [{"lanes": lanes, "block": block} for lanes, block in shapes]
    maker = "peers.with_cuda.hand_written"
    return {CUDA: _forms(maker, *shapes), FAST_CUDA: _forms(maker, *shapes, fast_math=True)}


def _triton(*shapes):
    return _forms("peers.with_triton.kernel", *({"block": b, "warps": w} for b, w in shapes))


def _jax(*unrolls, **common):
    return _forms("peers.with_jax.scanned", *({"unroll": each} for each in unrolls), **common)


def _written_out(unroll):
    return _jax(unroll, written_out=True)


def _graphed(**options):
    return _forms("peers.with_torch.graphed", **options)


_MAP = _forms("contest.ours.mapped")
_FAST_MAP = _forms("contest.ours.mapped", fast_math=True)
_NUMPY = _forms("peers.with_numpy.per_step")
_EAGER = _forms("peers.with_torch.eager")
_ARRAYS = _jax(4) + _jax(4, vmap=True)
_VMAPPED = _jax(4, 10, vmap=True)
_USUAL = {WGFUSE: _MAP, JAX: _VMAPPED, COMPILED: _graphed(), EAGER: _EAGER, NUMPY: _NUMPY}
_GENERATORS = {"generator": "threefry2x32"}, {"generator": "rbg"}

_FIELDS = {
    ACROBOT: {
        **_USUAL,
        FAST_WGFUSE: _FAST_MAP,
        **_cuda((1, 32), (2, 32), (4, 128)),
        TRITON: _triton((16, 1), (8, 1)),
        JAX: _ARRAYS,
        JAX_WRITTEN_OUT: _written_out(5),  # At 10, XLA's code is several times slower.
        COMPILED: _graphed(written_out=True),
    },
    LARGE: {
        **_USUAL,
        FAST_WGFUSE: _FAST_MAP,
        **_cuda((1, 32)),
        TRITON: _triton((128, 4)),
        JAX: _jax(4),
        JAX_WRITTEN_OUT: _written_out(5),
        NUMPY: [],
    },
    BACKTEST: {
        **_USUAL,
        FAST_WGFUSE: _FAST_MAP,
        **_cuda((2, 32), (4, 32)),
        JAX_WRITTEN_OUT: _written_out(1),
    },
    RASTRIGIN: {
        **_USUAL,
        JAX: _jax(vmap=True),
        COMPILED: _graphed(rows_first=True),
        EAGER: _forms("peers.with_torch.eager", rows_first=True),
    },
    MOUNTAINCAR: {**_USUAL, JAX_WRITTEN_OUT: _written_out(10)},
    NBODY: {**_USUAL, JAX_WRITTEN_OUT: _written_out(1)},
    PI: {**_USUAL, JAX: _forms("peers.with_jax.scanned", *_GENERATORS)},
}


def _entries(case, field):
    return [Entry(case, name, form) for name, forms in field.items() for form in forms]


def _workloads():
    for case, field in _FIELDS.items():
        yield from _entries(case, field)


def _latency():
    field = {WGFUSE: _MAP, JAX: _jax(vmap=True, pinned=True), EAGER: _EAGER}
    yield from _entries(SMALL, field | {CUPY: _forms("peers.with_cuda.arrays")})


def _searches():
    yield from _entries(ACROBOT, {WGFUSE: _MAP})  # A generation's evaluation alone.
    for case in SEARCHES:
        field = {WGFUSE: _forms("contest.ours.search")}
        if (case.workload, case.method) == ("rastrigin", "ga"):
            field[SAME_GA] = _forms("peers.jax_searches.same_ga", *_GENERATORS)
        yield from _entries(case, field | {EVOSAX: _forms("peers.jax_searches.with_evosax")})


def _ablation():
    layouts = {}, {"rows_last": True}
    field = {WGFUSE: _MAP, DISPATCHES: _forms("contest.ours.unfused", *layouts)}
    field[SUBMITS] = _forms("contest.ours.unfused", waiting=True)
    for case in ABLATION:
        yield from _entries(case, field)


def _scaling():
    for case in (case for cases in SCALING.values() for case in cases):
        forms = _ARRAYS if len(case.hidden) == 1 else _jax(4, vmap=True)
        yield from _entries(case, {WGFUSE: _MAP, JAX: forms})


def _cpu():
    on = {SOFTWARE: "software", CPU_RUNNER: "cpu"}
    ours = {name: _forms("contest.ours.mapped", device=device) for name, device in on.items()}
    yield from _entries(ACROBOT, {**ours, HOST: _NUMPY})


SECTIONS = {
    "workloads": _workloads,
    "latency": _latency,
    "searches": _searches,
    "ablation": _ablation,
    "scaling": _scaling,
}


def entries(only=(), cpu=False, tiny=False):
    """Each word of `only` is a section, a workload, or part of a contestant's name. An entry must
    match one word of each of those kinds that is given."""
    sections = {"cpu": _cpu} if cpu else SECTIONS
    found = [(name, entry) for name, section in sections.items() for entry in section()]
    words = {word.lower() for word in only}
    parts = words & set(sections)
    workloads = words & {entry.case.workload for _, entry in found}
    names = words - parts - workloads
    for name in names:
        if not any(name in entry.contestant.lower() for _, entry in found):
            raise ValueError(f"{name!r} is no section, workload or contestant.")
    chosen = (
        entry._replace(case=replace(entry.case, tiny=tiny))
        for section, entry in found
        if section in (parts or sections)
        and entry.case.workload in (workloads or [entry.case.workload])
        and any(name in entry.contestant.lower() for name in names or [""])
    )
    return list(dict.fromkeys(chosen))


def worker_of(entry):
    """Entries with the same key share a process, and so whatever the first of them warmed up."""
    case, contestant, _ = entry
    nominal = replace(case, tiny=False)
    if contestant in (DISPATCHES, SUBMITS):
        return DISPATCHES
    if (
        nominal in (*WORKLOADS, SMALL)
        or case.method
        or (contestant == WGFUSE and len(case.hidden) > 1)
    ):
        return case, contestant
    return contestant, len(case.hidden)  # No first call of these is reported.


def slowest_first(entry):
    """A guess at the order of compile times, so that no long one starts last."""
    order = JAX_WRITTEN_OUT, COMPILED, EVOSAX, JAX, NUMPY
    rank = order.index(entry.contestant) if entry.contestant in order else len(order)
    return -len(entry.case.hidden), rank
