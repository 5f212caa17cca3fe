import math

import numpy as np
import pytest

import wgfuse


@pytest.fixture
def visit(browser, tmp_path):
    """Exports a search and opens it from a file. Its console must stay clean, and offline."""
    page, noise = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda request: request.url.startswith("file:") or noise.append(request.url))

    def visit(*args, **options):
        wgfuse.export(tmp_path / "page.html", *args, **options)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    visit.page = page
    yield visit
    page.close()
    assert noise == []


def press(page, button, until):
    page.get_by_role("button", name=button).click()
    page.wait_for_selector(f"body[data-phase={until}], body[data-phase=failed]")
    return page.inner_text("#problem")


def parameters(page):
    return [float(cell) for cell in page.locator("#parameters td:nth-child(2)").all_inner_texts()]


def bowl(x, centre):
    # </script><img src=x onerror="console.error('injected')"> $data
    return np.sum((x - centre) ** 2) + 1


def test_the_page_finds_the_minimum(visit):
    page = visit(bowl, [(-5, 5)] * 2, args=(np.array([1.5, -2]),), generations=60, seed=0)
    assert press(page, "Run", "finished") == ""
    assert parameters(page) == pytest.approx([1.5, -2], abs=0.01)
    assert float(page.inner_text("#score")) == pytest.approx(1, abs=1e-4)
    assert '</script><img src=x onerror="' in page.inner_text("#python")


@pytest.mark.parametrize("method", ["de", "snes", "ga"])
def test_a_page_searches_named_integer_and_log_parameters(visit, method):
    def miss(p):
        return (p["n"] - 4) ** 2 + math.log(p["<b>rate"] / 0.003) ** 2

    bounds = {"n": (1, 9, "int"), "<b>rate": (1e-5, 1, "log")}
    page = visit(miss, bounds, method=method, population=64, generations=40, seed=0)
    assert press(page, "Run", "finished") == ""
    assert page.locator("#parameters td:nth-child(1)").all_inner_texts() == list(bounds)
    assert parameters(page) == pytest.approx([4, 0.003], rel=0.01)


def test_a_page_takes_open_bounds_and_forgives_faults(visit):
    def rooted(x):
        return (math.sqrt(x[0]) - 2) ** 2

    page = visit(rooted, x0=[0.5], on_fault="infeasible", generations=60, seed=0)
    assert press(page, "Run", "finished") == ""
    assert parameters(page) == pytest.approx([4], abs=0.01)


def test_a_method_that_runs_in_python_is_refused(tmp_path):
    with pytest.raises(ValueError, match='"cma" runs in Python'):
        wgfuse.export(tmp_path / "page.html", bowl, [(0, 1)] * 2, args=(0.0,), method="cma")
    assert not list(tmp_path.iterdir())


def test_a_browser_draws_the_same_numbers_as_python(visit):
    def noise(x, rng):
        return rng.uniform(0, 1000) + rng.integers(1000) + x[0]

    options = {"args": (wgfuse.Random(5),), "population": 4, "generations": 3, "seed": 1}
    page = visit(noise, [(0, 1)], **options)
    assert press(page, "Run", "finished") == ""
    expected = wgfuse.minimize(noise, [(0, 1)], device="gpu", **options)
    assert float(page.inner_text("#score")) == pytest.approx(expected.fun, rel=1e-5)


def test_pause_and_reset(visit):
    page = visit(bowl, [(-5, 5)], args=(0.0,), generations=1_000_000)
    press(page, "Run", "running")
    press(page, "Pause", "paused")
    assert not page.inner_text("#generation").startswith("0 ")
    press(page, "Reset", "ready")
    assert page.inner_text("#generation").startswith("0 ")


def slow_bowl(x, steps):
    h = 0
    for i in range(steps):
        h = (h * 31 + i) % 1009
    return h + x[0] ** 2


def test_long_work_is_sliced_in_a_browser_too(visit):
    page = visit(slow_bowl, [(0, 0)], args=(1_500_000,), population=4, generations=2)
    assert press(page, "Run", "finished") == ""
    assert float(page.inner_text("#score")) == slow_bowl([0], 1_500_000)


def test_a_page_can_be_paused_in_an_endless_generation(visit):
    def endless(x):
        while x[0] < 2:
            x[0] = x[0] * 0.5
        return x[0]

    page = visit(endless, [(0, 1)])
    for _ in range(2):
        assert press(page, "Run", "running") == ""
        assert press(page, "Pause", "paused") == ""
    assert page.inner_text("#generation").startswith("0 ")


def test_a_page_reports_the_lowest_candidate_that_faults(visit):
    def late(x, steps):
        h = slow_bowl(x, steps if x[0] == first else 0)
        assert h < 0
        return h

    options = {"population": 8, "generations": 1, "seed": 0}
    first = wgfuse.minimize(lambda x: 0.0, [(0, 1)], device="gpu", **options).x[0]
    page = visit(late, [(0, 1)], args=(1_000_000,), **options)
    assert "(generation 0, candidate 0)" in press(page, "Run", "failed")


def test_a_fault_shows_the_python_line(visit):
    def fragile(x):
        return 1 // math.floor(x[0])

    problem = press(visit(fragile, [(0, 1)]), "Run", "failed")
    assert problem.startswith("ZeroDivisionError: integer division or modulo by zero (generation 0")
    assert "return 1 // math.floor(x[0])" in problem
    assert __file__ not in visit.page.content()


def test_a_browser_without_webgpu_is_told_so(visit):
    visit.page.add_init_script("delete Navigator.prototype.gpu")
    page = visit(bowl, [(0, 1)], args=(0.0,))
    page.wait_for_selector("body[data-phase=failed]")
    assert "does not offer WebGPU" in page.inner_text("#problem")


def test_a_refused_export_leaves_the_old_page(tmp_path):
    path = tmp_path / "page.html"
    path.write_text("old")
    with pytest.raises(wgfuse.CompileError):
        wgfuse.export(path, lambda x: print(x), [(0, 1)])
    assert path.read_text() == "old"
