import contextlib
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize
from support.searches import each_method, each_runner

import wgfuse
from wgfuse.runtime import pace

BOX = [(-5, 5)] * 6
CENTRE = np.array([1.0, -2.0, 3.0, 0.5, -4.0, 2.5])


def sphere(x):
    return np.sum((x - CENTRE) ** 2)


def rastrigin(x):
    return np.sum((x - CENTRE) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - CENTRE)))


@each_runner
def test_the_defaults_converge(device):
    result = wgfuse.minimize(sphere, BOX, seed=0, device=device)
    np.testing.assert_allclose(result.x, CENTRE, atol=1e-9)
    assert (result.success, result.nit, result.nfev) == (True, 200, 512 * 200)
    assert (result.method, result.message) == ("de", "Ran the number of generations asked for.")
    assert result["fun"] == result.fun == result.history[-1]


@pytest.mark.thorough
def test_it_escapes_local_minima():
    assert wgfuse.minimize(rastrigin, BOX, method="ga", seed=0, device="gpu").fun < 1e-3


def test_it_finds_what_scipy_finds():
    def misfit(x, t, y):
        return np.mean((x[0] * np.exp(-x[1] * t) - y) ** 2)

    t = np.linspace(0, 4, 30)
    args, bounds = (t, 2 * np.exp(-0.7 * t) + 0.05 * np.sin(9 * t)), [(0, 10), (0, 5)]
    ours = wgfuse.minimize(misfit, bounds, args=args, seed=0, device="gpu")
    theirs = optimize.differential_evolution(misfit, bounds, args=args, seed=0, tol=1e-9)
    np.testing.assert_allclose(ours.x, theirs.x, atol=2e-3)


def test_maximize_reports_scores_as_the_function_gives_them():
    result = wgfuse.maximize(lambda x: 7 - sphere(x), BOX, seed=0, device="gpu")
    assert result.fun == pytest.approx(7, abs=1e-4)
    assert result.history[0] < result.history[-1] == result.fun


def test_a_seed_fixes_the_run_however_it_is_submitted(monkeypatch):
    def run(seed, **options):
        return wgfuse.minimize(sphere, BOX, generations=40, seed=seed, device="gpu", **options)

    first, reports = run(None), []
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 0)
    again = run(first.seed, progress=lambda *report: reports.append(report))
    assert again.to_json() == first.to_json()
    assert reports == list(enumerate(first.history, 1))
    assert run(1).history.tolist() != run(2).history.tolist()


@each_runner
def test_many_generations_go_out_in_one_submit(monkeypatch, device):
    monkeypatch.setattr(pace, "SUBMIT_SECONDS", 1e6)
    done = []
    wgfuse.minimize(sphere, BOX, population=8, device=device, progress=lambda n, _: done.append(n))
    assert done == [1, 9, 73, 200]


def test_an_objective_may_write_to_its_argument():
    def shifted(x):
        x -= 2
        return x[0] ** 2

    assert wgfuse.minimize(shifted, [(-5, 5)], seed=0, device="gpu").x == pytest.approx(2, abs=1e-3)


def fragile(x):
    return (1, 0)[int(x[0] < 1e-4) * 2] + x[0]


@each_runner
def test_a_fault_names_the_generation_and_the_candidate(device):
    where = r"\(generation [1-9]\d*, candidate \d+\)\n.*in fragile"
    with pytest.raises(IndexError, match=where) as caught:
        wgfuse.minimize(fragile, [(0, 100)], seed=0, device=device)
    x = caught.value.candidate
    assert f"The candidate was [{x[0]}]." in str(caught.value)
    with pytest.raises(IndexError):
        fragile(x)


def test_a_fault_among_the_finalists_names_its_candidate():
    def rare(x, rng):
        assert rng.random() > 0.05
        return x[0]

    options = {"generations": 1, "seed": 0, "device": "gpu"}
    with pytest.raises(AssertionError, match="scoring the finalists") as caught:
        wgfuse.minimize(rare, [(3, 4)], args=wgfuse.Random(0), **options)
    assert 3 <= caught.value.candidate[0] <= 4


def brittle(x, steps):
    """It raises in four ways, at several depths, and each would otherwise give a low score."""
    if x[0] < 0.2:
        raise ValueError("too small")
    total, table = 0.0, np.arange(8.0)
    for i in range(steps):
        for j in range(3):
            assert x[0] > 0.3 or i < steps - 1 or j < 2
        total += table[int(x[1] * 10)] * 0 + 1 // (int(x[0] * 10) - 3) * 0
    return x[0] - x[1] + total


@each_runner
@pytest.mark.parametrize("steps", [2, 30_000])
def test_faults_can_count_as_infeasible(device, steps):
    options = {"population": 64, "generations": 1 if steps > 2 else 60, "seed": 0, "device": device}

    def guarded(x):
        return x[0] - x[1] if int(x[0] * 10) > 3 and int(x[1] * 10) < 8 else math.inf

    expected = wgfuse.minimize(guarded, [(0, 1)] * 2, **options)
    result = wgfuse.minimize(brittle, [(0, 1)] * 2, args=steps, on_fault="infeasible", **options)
    assert result.to_json() == expected.to_json()
    assert result.nonfinite > 20
    assert result.fun == pytest.approx(brittle(result.x, 2))


def test_what_a_kernel_cannot_do_is_never_counted_as_infeasible():
    def partial(x):
        return x[0] if x[0] > 0.5 else None

    with pytest.raises(wgfuse.CompileError, match="None"):
        wgfuse.minimize(partial, [(0, 1)], on_fault="infeasible", device="gpu")


@pytest.mark.thorough
def test_a_bar_shows_on_a_terminal_and_nowhere_else():
    code = "import wgfuse; wgfuse.minimize(lambda x: x[0], [(1, 2)], population=8, device='gpu')"
    command, environment = [sys.executable, "-c", code], {**os.environ, "TERM": "xterm"}
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    reader, terminal = os.openpty()
    with subprocess.Popen(command, stderr=terminal, env=environment) as child:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux's way of saying that the other end has closed.
            while chunk := os.read(reader, 4096):
                shown += chunk
    os.close(reader)
    assert child.returncode == 0
    assert b"generation 200 of 200, best 1" in shown


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "bfgs"}, ValueError, '`method` must be "de", "snes", .* not .bfgs'),
        ({"population": 1}, ValueError, "`population` must be from 2"),
        ({"population": 3, "method": "cma"}, ValueError, "`population` must be from 4"),
        ({"bounds": [(0, 1)] * 5000, "method": "cma"}, ValueError, 'up to 4,096 .* Use "snes"'),
        ({"dtype": "float16"}, ValueError, '`dtype` must be None, "float32" or "float64"'),
        ({"generations": 2.5}, TypeError, "`generations` must be an integer"),
        ({"time_limit": -1}, ValueError, "`time_limit` must be at least 0"),
        ({"target": math.nan}, ValueError, "`target` must be a number"),
        ({"patience": 0}, ValueError, "`patience` must be from 1"),
        ({"on_fault": "ignore"}, ValueError, '`on_fault` must be "raise" or "infeasible"'),
        ({"callback": lambda xk, convergence: 0}, TypeError, "a function of one argument"),
        ({"callback": 3}, TypeError, "a function of one argument"),
        ({"progress": "yes"}, TypeError, "`progress` must be True, False or a function"),
        ({"checkpoint": True}, TypeError, "`checkpoint` must be a path"),
        ({"maxiter": 10}, TypeError, "no keyword `maxiter`. Use `generations`."),
        ({"generatons": 10}, TypeError, r"no keyword `generatons`. Did you mean `generations`\?"),
        ({"jac": 10}, TypeError, r"no keyword `jac`\.$"),
        ({"population": True}, TypeError, "`population` must be an integer"),
        ({"f": 3}, TypeError, "must be a function"),
        ({"f": lambda x: x * 2}, wgfuse.CompileError, "must return one number.*\n  File"),
        ({"f": lambda x: (x[0], x[1])}, wgfuse.CompileError, "must return one number"),
        ({"f": lambda x: None}, wgfuse.CompileError, "None"),
        ({"args": (1,)}, wgfuse.CompileError, "got 2 positional arguments, and takes 1.*\n  File"),
    ],
)
def test_bad_requests(options, error, message):
    with pytest.raises(error, match=message):
        wgfuse.minimize(**{"f": sphere, "bounds": BOX, "device": "gpu", **options})


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("cma", "cma", lambda: wgfuse.minimize(sphere, BOX, method="cma")),
        ("matplotlib", "plot", lambda: wgfuse.minimize(sphere, BOX, device="gpu").plot("a.png")),
    ],
)
def test_a_missing_extra_gives_its_command(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(wgfuse.WgfuseError, match=rf'pip install "wgfuse\[{extra}\]"'):
        use()


def two_wells(x):
    """The shallower one lies behind a ridge."""
    return min(2 + np.sum((x + 4) ** 2), 1 + np.sum((x - 4) ** 2))


@each_method(quick=["de"], methods=["de", "snes", "cma"])
def test_it_starts_again_from_a_local_minimum(method):
    options = {"population": 6, "generations": 3000, "method": method, "device": "gpu"}
    results = [
        wgfuse.minimize(two_wells, BOX[:2], x0=[-4, -4], target=1.001, seed=seed, **options)
        for seed in range(6)
    ]
    assert all(result.success for result in results)
    assert any(np.sum(abs(result.history - 2) < 1e-9) > 60 for result in results), (
        "none was ever caught"
    )


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_snes_starts_again_when_it_can_only_crawl(dtype):
    def ravine(x):
        return 1e7 * (x[0] - x[1]) ** 2 + (x[0] + x[1]) ** 2

    options = {"method": "snes", "population": 32, "generations": 3000, "device": "gpu"}
    result = wgfuse.minimize(ravine, BOX[:2], x0=[4, 4], seed=0, dtype=dtype, **options)
    assert result.history[40] > 10 > 1 > result.fun


@pytest.mark.parametrize(
    ("f", "dtype"),
    [
        (lambda x: 1e9 + (x[0] - 1) ** 2, "float32"),
        (lambda x: -math.exp(-200 - x[0]), "float32"),
        (lambda x: 1e18 + (x[0] - 1) ** 2, "float64"),
    ],
)
def test_scores_that_cannot_be_told_apart_bring_a_warning(f, dtype):
    options = {"population": 32, "generations": 20, "seed": 0, "device": "gpu", "dtype": dtype}
    with pytest.warns(wgfuse.WgfuseWarning, match=f"very same score.* {dtype} cannot tell"):
        wgfuse.minimize(f, BOX[:1], **options)


def test_bounds_that_may_be_lows_and_highs_bring_a_warning():
    with pytest.warns(wgfuse.WgfuseWarning, match="as in curve_fit"):
        wgfuse.minimize(np.sum, ([0, 0], [5, 5]), generations=1, device="gpu")


@pytest.mark.parametrize(
    ("f", "bounds", "note"),
    [
        (lambda x: x[0], {"a": (0, 1)}, "gets one dict, with the keys ['a']."),
        (lambda p: p.a, {"a": (0, 1)}, "gets one dict, with the keys ['a']."),
        (lambda p: p["a"], BOX, "gets one array, of size 6."),
        (lambda x: x[6], BOX, "gets one array, of size 6."),
        (lambda a, b: a + b, BOX[:2], "gets one array, of size 2."),
    ],
)
def test_an_objective_that_expects_another_form_is_told_what_it_gets(f, bounds, note):
    with pytest.raises((LookupError, wgfuse.CompileError)) as caught:
        wgfuse.minimize(f, bounds, generations=1, device="gpu")
    assert caught.value.__notes__[0].endswith(note)
