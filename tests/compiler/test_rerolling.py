"""Long code gives Python's results, and what the driver gets stops growing."""

import random
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
from support.oracle import assert_matches_cpython
from support.programs import CASES
from support.random_programs import function_from

import wgfuse
from wgfuse.compiler.passes.common import pooling, rerolling
from wgfuse.compiler.passes.gpu import predication
from wgfuse.compiler.targets import CpuTarget, GpuTarget
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import cpu_jit
from wgfuse.runtime.cpu import CpuDevice

pytestmark = pytest.mark.sampled(6)

XS = np.linspace(0.013, 1.1, 16)
SOFTWARE = Tuning(int64=True, float64=True, software=True)


def program(lines, result="y", start="y = x"):
    body = "\n".join([start, *lines, f"return {result}"]).replace("\n", "\n    ")
    return function_from(f"import math\nimport numpy as np\ndef f(x):\n    {body}", "f")


def returns(n):
    return program(f"if x < {k / n}: return x * {k + 2} + 1" for k in range(n))


def elifs(n):
    return program(f"{'el' * bool(k)}if x < {k / n}: y = x * {k + 2} + 1" for k in range(n))


def cases(n):
    each = (f"    case {k}: y = x * {k + 2} + 1" for k in range(n))
    return program([f"match int(x * {n}):", *each])


def expressions(n):
    chosen = "".join(f"x * {k + 2} if x < {k / n} else " for k in range(n))
    either = " or ".join(f"{k / n} < x < {(k + 0.5) / n}" for k in range(n))
    return program([], f"{chosen}0.0, {either}, {' + '.join(f'x * {k + 2}' for k in range(n))}")


def statements(n):
    return program(["a = a * 0.5 + a.mean() * 0.25"] * n, "a", "a = np.arange(100) * x")


def sines(n):
    return program(f"y = math.sin(y + {k + 1}) * 0.5 + math.exp(-x * y)" for k in range(n))


def in_no_order(n):
    rng = random.Random(n)
    forms = [
        "a = a * {} + b.mean()",
        "b = np.abs(a - b) * {}",
        "a -= {}",
        "b = b[::-1] / (a * a + {})",
    ]
    lines = (rng.choice(forms).format(rng.uniform(0.1, 0.4)) for _ in range(n))
    return program(lines, "a, b", "a = np.arange(40) * x\nb = a + 1")


@pytest.mark.parametrize(
    ("make", "size"),
    [(returns, 400), (elifs, 400), (cases, 400), (statements, 20), (sines, 20), (in_no_order, 90)],
)
def test_twice_as_long_a_function_gives_no_more_code(device, make, size):
    def length(function):
        call = wgfuse.fuse(function)._call((XS,), {}, None)
        compiled = (
            call.compile(GpuTarget(SOFTWARE)) if device == "gpu" else call.compile(CpuTarget())
        )
        return compiled.kernel.variants[0].source.count("\n")

    short, long = make(size), make(2 * size)
    assert_matches_cpython(long, XS, device=device)
    assert length(long) < 1.2 * length(short)


def test_a_long_match_on_64_bit_integers_with_a_few_odd_cases_becomes_a_loop():
    def case(k):
        pattern = f"{k} | {k + 2}" if k % 41 == 0 else f"{k} if j > 1" if k % 37 == 0 else k
        return f"        case {pattern}: y = y * {k % 7} + {k}"

    lines = ["for j in range(5):", "    match x + j:", *map(case, range(800))]
    function, rows = program(lines, start="y = 2**40"), range(0, 800, 3)
    assert_matches_cpython(function, rows, device="gpu")
    call = wgfuse.fuse(function)._call((rows,), {}, None)
    assert call.compile(GpuTarget(SOFTWARE)).kernel.variants[0].source.count("\n") < 800


@pytest.mark.parametrize("make", [returns, elifs, cases, expressions])
def test_a_chain_may_be_longer_than_lavapipe_nests(device, make):
    assert_matches_cpython(make(110), XS, device=device)


def test_a_fault_in_repeated_code_names_its_own_line(device):
    divisions = wgfuse.fuse(
        program((f"y += 1 / (x - {k + 1})" for k in range(400)), start="y = 0.5")
    )
    for k in 1, 277, 400:
        with pytest.raises(ZeroDivisionError, match=rf"row 1(.|\n)*y \+= 1 / \(x - {k}\)"):
            divisions.map([0.5, float(k), 2.0], device=device)


def test_a_real_gpu_keeps_repeated_code_until_it_is_very_long():
    def source(n):
        call = wgfuse.fuse(sines(n))._call((XS,), {}, None)
        target = GpuTarget(Tuning(int64=True, float64=True, hardware=True))
        return call.compile(target).kernel.variants[0].source

    assert source(20).count("wg_exp_f64(") > 20
    assert source(200).count("wg_exp_f64(") < 5


def test_a_decision_tree_needs_no_branches_in_software(device):
    def tree(low, high):
        if high - low == 1:
            return f"y = {low + 2} / (x - {low + 2})"
        middle = (low + high) // 2
        sides = (textwrap.indent(tree(*part), "    ") for part in [(low, middle), (middle, high)])
        return f"if x < {middle}:\n{next(sides)}\nelse:\n{next(sides)}"

    function = program([tree(0, 256)])
    assert_matches_cpython(function, [0.5, 2.0, 77.0, 200.25, 255.0], device=device)
    with pytest.raises(ZeroDivisionError, match="row 1"):
        wgfuse.fuse(function).map([3.0, 257.0], device=device)
    compiled = wgfuse.fuse(function)._call((XS,), {}, None).compile(GpuTarget(SOFTWARE))
    assert compiled.kernel.variants[0].source.count("if ") < 30


def moves_each(x, springs):
    for _ in range(5):
        for spring in springs:
            spring.length += x * spring.rate
        if springs[7].length > 6:
            break
    return springs[0].length + springs[-1].length, sum(spring.length for spring in springs)


def test_many_objects_that_change_in_a_loop_share_an_array(device):
    springs = [SimpleNamespace(length=i / 2, rate=1 + i / 9) for i in range(120)]
    assert_matches_cpython(moves_each, XS, springs, device=device)


def many_variables(n):
    first = "\n".join(f"v{k} = x * {k + 2}" for k in range(n))
    steps = (f"    v{k} = v{k} * 0.5 + v{(k + 1) % n} * 0.25" for k in range(n))
    return program(["for _ in range(50):", *steps], f"v0 + v{n - 1}", first)


def test_many_variables_that_a_loop_carries_share_an_array():
    function = many_variables(400)
    assert_matches_cpython(function, XS, device="gpu")
    compiled = wgfuse.fuse(function)._call((XS,), {}, None).compile(GpuTarget(SOFTWARE))
    assert compiled.kernel.variants[0].source.count("\n") < 400


def in_place(a):
    a &= 2
    a //= 2
    a += 3
    return a


def test_a_software_driver_cannot_write_out_short_loops_over_memory(device):
    rows = np.arange(400).reshape(4, 10, 10)
    assert_matches_cpython(in_place, rows, device=device)
    call = wgfuse.fuse(in_place)._call((rows,), {}, None)
    assert call.compile(GpuTarget(SOFTWARE)).kernel.variants[0].source.count(" < 10;") <= 3


@pytest.fixture
def eager(monkeypatch):
    """Any two segments that are alike become a loop, even if that is longer."""
    for name, value in ("BUDGET", 0), ("MIN_REPEATS", 2), ("MIN_SAVING", 1), ("MOST_LEFT", 1e9):
        monkeypatch.setattr(rerolling, name, value)
    monkeypatch.setattr(pooling, "MAX_CARRIED", 0)
    monkeypatch.setattr(predication, "MAX_BRANCHES", 0)


@pytest.fixture
def cpu(monkeypatch):
    """It is quick to compile for, so it also stands in for a software driver's finer cuts."""
    usual = CpuTarget().reroll_policy
    policy = property(lambda target: usual._replace(by_statements=target.tuning.software))
    monkeypatch.setattr(CpuTarget, "reroll_policy", policy)

    def tuned(way):
        device = CpuDevice()
        device.tuning = lambda rows: Tuning(widths=(8 if way == 1 else 1,), software=way == 2)
        return device

    return tuned


STEPS = [
    "y = y * {c} + z",
    "y, z = z, y * {c}",
    "n = (n * {k} + 1) % 97",
    "if y > {c}: z = z * {c} - x",
    "if y < {c}:\n    z = y / (z + 2) if n % 2 else a[n % 3]",
    "if n == {k}: return y, n, a, 0",
    "a = a * {c} + b",
    "a, b = b, a + y",
    "a[n % 3] = z * {c}",
    "b = a.copy() if n % 2 else b * {c}",
    "if z < y: kept.append(y * {c})",
    "z += kept[n % len(kept)] * {c}",
    "for i in range(n % {k}): y = y * {c} + a[i % 3]",
    "last = None if n % 3 else a + {c}",
    "if last is not None: y += last[1] * {c}",
]


@pytest.mark.sampled(25)
@pytest.mark.parametrize("seed", range(200))
def test_random_repeats(eager, cpu, seed):
    rng = random.Random(seed)
    pattern = rng.sample(STEPS, rng.randint(1, 4))
    steps = pattern * 4 if seed % 2 else rng.choices(pattern, k=12)
    lines = [step.format(c=round(rng.uniform(0.1, 0.9), 2), k=rng.randint(2, 9)) for step in steps]
    if seed % 4 > 1:
        lines = ["for _ in range(3):", textwrap.indent("\n".join(lines), "    ")]
    start = (
        "y, z, n, kept, last = x, 0.5, int(x * 40), [1.0], None\na = np.arange(3) * x\nb = a + 1"
    )
    function = program(lines, "y + z, n, a + b, len(kept)", start)
    assert_matches_cpython(function, XS, device="gpu" if seed % 7 == 6 else cpu(seed % 3))


@pytest.fixture
def unoptimised(monkeypatch):
    """LLVM would spend minutes on writing out again the thousands of loops that `eager` makes."""

    def load(source):  # It must not reach the caches, where other tests would find it.
        return cpu_jit._link(cpu_jit.object_code(source, cpu_jit.host()), cpu_jit.host())

    monkeypatch.setattr(cpu_jit, "SPEED_LEVEL", 0)
    monkeypatch.setattr(cpu_jit, "load", load)


@pytest.mark.sampled(25)
@pytest.mark.parametrize("name", CASES)
def test_the_languages_cases(eager, cpu, unoptimised, name):
    function, batch, shared = CASES[name]
    assert_matches_cpython(lambda *args: function(*args), batch, *shared, device=cpu(len(name) % 3))


def test_what_a_software_driver_would_take_minutes_for_is_refused(monkeypatch):
    monkeypatch.setattr(gpu_target, "MAX_SIZE_IN_SOFTWARE", 500)
    with pytest.raises(wgfuse.CompileError, match=r'too large for a software(.|\n)*device="cpu"'):
        wgfuse.fuse(sines(4))._call((XS,), {}, None).compile(GpuTarget(SOFTWARE))


def test_nested_comprehensions_stay_loops_once_they_are_large():
    def cube(x):
        cells = [[[x * i + j / (x + k) for k in range(16)] for j in range(16)] for i in range(16)]
        return sum(sum(map(sum, plane)) for plane in cells)

    assert_matches_cpython(cube, XS, device="cpu")
    assert wgfuse.fuse(cube).wgsl(XS).count("\n") < 2500
