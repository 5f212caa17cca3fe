"""The page of a search, against `minimize` and CPython."""

import dataclasses
import math

import numpy as np
import pytest
from support.effort import rarely
from support.pages import KEEP_DEVICE, downloaded, fill, finish, press, reach

import wgfuse

HOSTILE = "</script><img src=x onerror=\"console.error('injected')\"><!-- $data"


def assert_same(found, expected):
    for field in "nit", "nfev", "success", "message", "nonfinite", "seed", "method", "maximized":
        assert found[field] == expected[field], field
    assert found.dtype == expected.dtype
    # A method's draws are float32 in any search, and two drivers round their logarithms otherwise.
    rounding = 1e-4 if found.dtype == "float32" else 1e-6
    for field in "x", "fun", "history":
        assert found[field] == pytest.approx(expected[field], rel=rounding), field


def squared(gap):
    # </script><img src=x onerror="console.error('injected')"><!-- $data
    return gap**2


def test_text_stays_text_and_a_result_is_pythons(visit, tmp_path):
    def miss(p, rng):
        return -squared(p["2"] - 4) - squared(math.log(p[HOSTILE] / 0.003)) - p["1"] - rng.random()

    def trace(p, rng):
        return {HOSTILE: np.arange(5) * p["2"], "<b>": p["2"], "pair": np.ones((3, 2))}

    bounds = {"2": (1, 9, "int"), HOSTILE: (1e-5, 1, "log"), "1": (0.1, 0.1)}
    options = {"args": wgfuse.Random(5), "population": 32, "generations": 20, "seed": 2**64 - 1}
    options["dtype"] = "float32"
    drawing = wgfuse.Trace(trace, HOSTILE)
    page = visit(miss, bounds, maximize=True, trace=drawing, title=HOSTILE, **options)
    assert (tmp_path / "page.html").stat().st_size < 200_000
    result = finish(page)
    assert_same(result, wgfuse.maximize(miss, bounds, device="gpu", **options))
    assert list(result.x) == list(bounds) and result.x["2"] == 4 and result.x["1"] == 0.1

    page.wait_for_selector("text='<b>: 4'")
    legend = page.locator("#legend li").all_inner_texts()
    assert legend == [HOSTILE, "pair[:, 0]", "pair[:, 1]", "<b>: 4"]
    assert page.locator("#curves .curve").count() == 3
    assert page.locator("#parameters td:nth-child(1)").all_inner_texts() == list(bounds)
    assert page.locator("#parameters td:nth-child(2)").first.inner_text() == "4"
    assert page.inner_text("h1") == page.inner_text("#caption") == HOSTILE
    assert HOSTILE in page.inner_text("#python") and "def miss(" in page.inner_text("#python")
    assert "@compute" in page.inner_text("#wgsl") and page.locator("img, b").count() == 0
    assert page.locator("#chart .curve").get_attribute("d").count("L") == 19
    assert page.inner_text("#gpu") != "–" and int(page.inner_text("#rate").replace(",", "")) > 0

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.thorough
def test_islands_run_as_in_python_and_each_is_drawn(visit):
    def bowl(x, rng):
        return np.sum(x**2) + rng.random()

    options = {"args": wgfuse.Random(5), "population": 8, "generations": 12, "seed": 1}
    options |= {"method": "ga", "islands": 3, "migration_interval": 4}
    page = visit(bowl, [(-5, 5)] * 4, hub="https://hub.test/results", **options)
    assert_same(finish(page), wgfuse.minimize(bowl, [(-5, 5)] * 4, device="gpu", **options))
    assert page.locator("#peers .key").all_inner_texts() == ["Island 0", "Island 1", "Island 2"]
    assert page.locator("#each .curve").count() == 3
    assert page.input_value("#place") == "https://hub.test"
    page.fill("#place", "hub.test/room#12")
    page.get_by_role("button", name="Join").click()
    assert "with https:// or http://" in page.inner_text("#room-status")


def cooled(p, start, seen, steps):
    u = start.copy()
    for _ in range(steps):
        u[1:-1] += p[0] * (u[2:] - 2 * u[1:-1] + u[:-2]) - p[1] * u[1:-1]
    return u


def misfit(p, start, seen, steps):
    gap = cooled(p, start, seen, steps) - seen
    return np.sum(gap**2) + np.abs(gap).max()


AS_A_REAL_GPU = 'Object.defineProperty(GPUDevice.prototype, "adapterInfo", { value: {} });'


@pytest.mark.parametrize("real", [True, rarely(False)])
def test_only_a_real_gpu_gives_each_candidate_a_workgroup(tab, visit, real):
    start, bounds = np.sin(np.linspace(0, np.pi, 100)) ** 8, [(0, 0.45), (0, 0.1)]
    args = start, 0.7 * start, 12
    options = {"args": args, "population": 8, "generations": 3, "seed": 1, "dtype": "float32"}
    if real:
        tab.add_init_script(AS_A_REAL_GPU)
    page = visit(misfit, bounds, trace=cooled, **options)
    result = finish(page)
    assert ("const wg_lanes = 1u;" not in page.inner_text("#wgsl")) == real
    assert result.fun == pytest.approx(misfit(result.x, *args), rel=1e-5)
    assert_same(result, wgfuse.minimize(misfit, bounds, device="gpu", **options))
    page.wait_for_selector("#curves .curve")


@dataclasses.dataclass
class Bowl:
    centre: float
    tilted: bool


def tunable(x, bowl, size, rng, floor=1.0, *, count=2):
    noise = rng.random() / 8 + np.sum(np.zeros(size) + 1)
    return count * np.sum((x - bowl.centre) ** 2) + bowl.tilted * x[0] + floor + noise


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["de", "snes", "ga"])
def test_changed_settings_give_what_python_gives_with_them(visit, method):
    bounds, given = [(-5, 5)] * 2, (Bowl(1.0, False), 3, wgfuse.Random(1))
    page = visit(tunable, bounds, args=given, method=method, seed=0)
    page.get_by_label("bowl.tilted").check()
    changes = {"bowl.centre": "−2.5e0", "Seed of rng": 2**40, "floor": 0.25, "count": 3}
    result = finish(page, Population=37, Generations=4, Seed=2**33 + 7, **changes)

    def changed(x, rng):
        return tunable(x, Bowl(-2.5, True), 3, rng, 0.25, count=3)

    options = {"population": 37, "generations": 4, "seed": 2**33 + 7, "device": "gpu"}
    assert_same(
        result,
        wgfuse.minimize(changed, bounds, args=wgfuse.Random(2**40), method=method, **options),
    )
    assert page.get_by_label("size").is_disabled()

    fill(page, Population=1)  # The result is kept until another search starts.
    assert downloaded(page).fun == result.fun
    assert press(page, "Run", "failed").startswith("Population must be a whole number from ")
    fill(page, Population=2**29)
    assert "and the GPU allows" in reach(page, "failed")
    fill(page, Population=8, floor="1,5")
    assert reach(page, "failed").endswith("Write it with no comma.")


@pytest.mark.thorough
def test_a_page_keeps_every_digit_of_its_arguments_its_search_and_its_trace(visit):
    def miss(p, since=1.7e9, ticks=2**60, small=np.int8(3)):  # noqa: B008
        return ((p["start"] - since) - ticks % 7 - small) ** 2 * 1e-200

    def trace(p, since=1.7e9, ticks=2**60):
        return {"Late": p["start"] + np.arange(3), "Steps": np.arange(4), "Ticks": ticks + 1}

    bounds = {"start": (1.7e9, 1.7e9 + 100)}
    page = visit(miss, bounds, trace=trace, population=32, generations=80, seed=0)
    result = finish(page, since="1700000012.345678", ticks=2**62 + 1)
    start = 1700000012.345678 + (2**62 + 1) % 7 + 3
    assert (result.dtype, result.x) == ("float64", pytest.approx({"start": start}, abs=1e-6))
    assert 1e-210 < result.history[0] < 1e-196
    page.wait_for_selector(f"text='Ticks: {2**62 + 2}'")
    assert page.locator("#curves .curve").count() == 2
    cells = page.locator("#parameters td").all_inner_texts()
    assert [float(it) for it in (cells[1], *cells[2].split(" to "))] == pytest.approx(
        [start, *bounds["start"]], abs=1e-5
    )
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340

    fill(page, ticks=2**63)
    assert press(page, "Run", "failed") == "ticks must be a whole number within int64's range."
    fill(page, ticks=0, small=128)
    assert reach(page, "failed") == "small must be a whole number from -128 to 127."
    fill(page, small=0, since="1e309")
    assert reach(page, "failed") == "since must be a number within float64's range."


@pytest.mark.parametrize(
    "values",
    [[1, 1e-200, 5e-324, 0], [-1.7e308, 1.7e308], [1.7e9, 1.7e9 + 2e-7], [0, 5e-324], [1e308] * 2],
    ids=str,
)
def test_a_chart_has_room_for_any_float64(modules, values):
    script = """async (values) => {
        const { drawCurves, shape } = await import("./search/chart.js");
        const svg = document.body.appendChild(shape("svg", { width: 300, height: 200 }));
        drawCurves(svg, [values], { first: 0, last: values.length - 1, log: true });
        const labels = [...svg.querySelectorAll(".level")].map((each) => each.textContent);
        return [labels, svg.querySelector(".curve").getAttribute("d")];
    }"""
    labels, path = modules.evaluate(script, values)
    heights = [float(point.split()[1]) for point in path[1:].replace("h0", "").split("L")]
    assert len(heights) == len(values) and all(0 <= height <= 200 for height in heights)
    assert 0 < len(labels) == len(set(map(float, labels)))


def rooted(x, level=2.0):
    return (math.sqrt(x[0]) - level) ** 2 + 1


@pytest.mark.thorough
def test_the_stopping_rules_open_bounds_and_forgiven_faults(visit):
    options = {"x0": [0.5], "on_fault": "infeasible", "population": 16, "seed": 0}
    options |= {"target": 1.001, "patience": 7, "tol": 1e-3}
    page = visit(rooted, device="cpu", **options)
    for level, ending in (2.0, "Reached the target of 1.001."), (-1.0, "was not reached."):
        expected = wgfuse.minimize(rooted, args=level, device="gpu", **options)
        assert expected.message.endswith(ending) and expected.nonfinite
        assert_same(finish(page, level=level), expected)
    fill(page, level="nan")
    assert press(page, "Run", "finished") == "No candidate had a finite score."
    assert not downloaded(page).success

    options |= {"target": None, "patience": None, "tol": None, "dtype": "float32"}
    page = visit(rooted, time_limit=0.3, **options)
    assert finish(page).message == "Reached the time limit of 0.3 s."


def slow(x, steps=0, first=math.inf, endless=False):
    h = 0
    for i in range(steps if first in (math.inf, x[0]) else 0):
        h = (h * 31 + i) % 1009
    while endless and x[0] < 2:
        x[0] = x[0] * 0.5
    return h + x[0] ** 2 + 1 // int(first == math.inf)


@pytest.mark.thorough
def test_pause_reset_long_work_faults_and_a_lost_gpu(tab, visit):
    tab.add_init_script(KEEP_DEVICE)
    page = visit(slow, [(0, 1)], population=8, generations=1_000_000, seed=0)
    button = page.get_by_role("button", name="Download result")
    assert reach(page, "ready") == "" and button.is_disabled()
    assert press(page, "Run", "running") == "" and button.is_disabled()
    assert press(page, "Pause", "paused") == ""
    early = downloaded(page)
    assert early.message == "Paused: this is the best so far."
    assert (
        early.fun == pytest.approx(slow(early.x), rel=1e-15) and len(early.history) == early.nit > 0
    )
    fill(page, Seed=1)
    assert page.inner_text("#phase").startswith("Run drops this search")
    fill(page, Seed=0)  # As it was, so the search goes on.
    assert page.inner_text("#phase") == "Paused"
    press(page, "Run", "running")
    press(page, "Pause", "paused")
    later = downloaded(page)
    assert later.nit > early.nit and later.history[: early.nit].tolist() == early.history.tolist()
    assert press(page, "Reset", "ready") == "" and page.inner_text("#generation").startswith("0 ")

    result = finish(page, Generations=2, steps=1_000_000)
    assert result.fun == pytest.approx(slow(result.x, 1_000_000))

    # The lowest candidate is the one reported, though it is the last to get to the fault.
    first = wgfuse.minimize(lambda x: 0.0, [(0, 1)], population=8, generations=1, seed=0).x[0]
    fill(page, first=first)
    problem = press(page, "Run", "failed")
    assert problem.startswith("ZeroDivisionError: integer division or modulo by zero")
    assert "(generation 0, candidate 0)" in problem and "1 // int(first == math.inf)" in problem
    assert __file__ not in page.content()

    fill(page, first="inf", steps=0)
    page.get_by_label("endless").check()
    press(page, "Run", "running")
    press(page, "Pause", "running")
    assert press(page, "Pause", "paused") == "" and downloaded(page).nit == 0
    press(page, "Run", "running")
    page.evaluate("device.destroy()")
    assert reach(page, "failed").startswith("The GPU was lost")
    page.get_by_label("endless").uncheck()
    assert finish(page).nit == 2


def test_a_browser_without_webgpu_is_told_so(tab, visit):
    tab.add_init_script("delete Navigator.prototype.gpu")
    page = visit(rooted, [(0, 1)])
    assert reach(page, "failed").startswith("This browser does not offer WebGPU here. Try a")
    assert "def rooted" in page.inner_text("#python") and "@compute" in page.inner_text("#wgsl")


def test_a_browser_that_has_no_adapter_at_first_is_asked_again(tab, visit):
    tab.add_init_script("""{
        let refusals = 6;
        const ask = GPU.prototype.requestAdapter;
        GPU.prototype.requestAdapter = async function () {
            return refusals-- > 0 ? null : ask.call(this);
        };
    }""")
    page = visit(rooted, [(0, 1)], dtype="float32")  # Its kernels are the quickest to compile.
    assert reach(page, "failed").endswith("Turn on its graphics acceleration, or restart it.")
    assert press(page, "Reset", "ready") == ""


def test_a_page_holds_its_data_once(tmp_path):
    data = np.random.default_rng(0).integers(-(2**31), 2**31, 250_000, np.int32)
    options = {"args": data, "trace": lambda x, data: data[:9] * x[0]}
    wgfuse.export(tmp_path / "page.html", lambda x, data: data[3] * x[0], [(0, 1)], **options)
    assert (tmp_path / "page.html").stat().st_size < 200_000 + 4 * len(data) * 4 / 3


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "cma"}, ValueError, '"cma" runs in Python'),
        ({"callback": print}, TypeError, "takes no `callback`"),
        ({"maxiter": 3}, TypeError, "Use `generations`"),
        ({"f": lambda x: print(x)}, wgfuse.CompileError, "print"),
        ({"args": np.zeros(2000), "f": lambda x, data: data[0]}, ValueError, "data come to"),
        ({"trace": 3}, TypeError, "A trace must be a function"),
        ({"trace": lambda x: x[0]}, ValueError, "no array to draw"),
        ({"trace": lambda x: {"a": np.ones((2, 2, 3))}}, ValueError, r"'a', an .* \(2, 2, 3\)"),
        ({"trace": lambda x: np.ones((2, 100))}, ValueError, "steps go along the first axis"),
        ({"trace": lambda x, more: x}, wgfuse.CompileError, "more"),
    ],
)
def test_a_refused_export_leaves_the_old_page(tmp_path, monkeypatch, options, error, message):
    monkeypatch.setattr("wgfuse.web.export.MAX_DATA_BYTES", 4000)
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(error, match=message):
        wgfuse.export(path, **{"f": rooted, "bounds": [(0, 1)], **options})
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("page.html", "old")]


def test_a_call_of_minimize_that_was_given_no_path():
    with pytest.raises(TypeError, match="The path comes first"):
        wgfuse.export(rooted, [(0, 1)])
