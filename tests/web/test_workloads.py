"""Each workload, from `wgfuse export` to a result that CPython confirms."""

import numpy as np
import pytest
from support.commands import json_of
from support.effort import rarely
from support.gym_replay import mean_return
from support.pages import finish, reach

import wgfuse
from wgfuse.core.random import Purpose
from wgfuse.workloads import backtest, functions
from wgfuse.workloads.tasks import TASKS


@pytest.fixture
def exported(tab, tmp_path):
    def exported(*args, data=0):
        written = json_of("export", *args, "--out", tmp_path / "page.html", device=False)
        assert written["bytes"] < 200_000 + data
        tab.goto((tmp_path / "page.html").as_uri())
        assert reach(tab, "ready") == ""
        return tab

    return exported


def shown(page, name, expected, tolerance):
    """Waits until the trace is the final one, which gives this number."""
    near = f"""() => [...document.querySelectorAll("#legend li")].some((item) =>
        Math.abs(item.textContent.replace("{name}:", "") - {expected}) <= {tolerance})"""
    for _ in range(300):
        if page.evaluate(near):
            return
        page.wait_for_timeout(100)
    pytest.fail(f"{page.inner_text('#legend')!r} does not have {expected}")


@pytest.mark.parametrize(
    ("name", "population", "generations", "least"),
    [
        rarely("acrobot", 64, 10, -100),
        rarely("cartpole", 128, 10, 475),
        ("mountaincar", 64, 20, -115),
        rarely("pendulum", 64, 60, -500),
    ],
)
def test_a_control_task(exported, name, population, generations, least):
    page, task = exported(name), TASKS[name]
    result = finish(page, Population=population, Generations=generations, Seed=1)
    assert result.fun >= least and mean_return(result.x, task.title, episodes=10) >= least
    streams = (
        wgfuse.Stream(wgfuse.Random(1).key, row, generations + 1, Purpose.OBJECTIVE, single=True)
        for row in range(64)
    )
    assert np.mean([task.score(result.x, rng) for rng in streams]) == pytest.approx(
        result.fun, 0.02
    )

    traced = task.trace.function(result.x, wgfuse.Random(1).stream(0, dtype="float32"))
    shown(page, "Return", traced["Return"], 0.02 * abs(traced["Return"]))
    # On the screen, y points down, and the shapes may have any place and scale.
    for frame in 0, 10:
        page.get_by_label("Frame").fill(str(frame))
        page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        lines = page.locator("#scene [points]").evaluate_all(
            "(lines) => lines.map((line) => line.getAttribute('points')).join(' ')"
        )
        drawn = np.array([point.split(",") for point in lines.split()], float) * [1, -1]
        shapes = [it[min(frame, len(it) - 1)] for it in traced.values() if np.ndim(it) == 3]
        found, expected = ((it - it[0]) / np.ptp(it[:, 0]) for it in (drawn, np.vstack(shapes)))
        np.testing.assert_allclose(found, expected, atol=2e-3)
    page.get_by_role("button", name="Play").click()
    still = page.inner_html("#scene")
    page.wait_for_timeout(400)
    assert page.inner_html("#scene") != still


@pytest.mark.thorough
@pytest.mark.parametrize("name", sorted(functions.REACH))
def test_a_test_function(exported, name):
    page = exported(name, "--dimensions", 2, "--population", 64, "--generations", 1000)
    result = finish(page, Generations=120)
    assert getattr(functions, name)(result.x) == pytest.approx(result.fun, abs=1e-6)
    assert result.fun < 0.01


@pytest.mark.thorough
def test_the_backtest(exported):
    market = backtest.market_of(backtest.synthetic(0).closes)
    page = exported("backtest", data=sum(field.size for field in market) * 4 * 4 / 3)
    result = finish(page, Population=32, Generations=10, fee=0.002)
    assert result.history[-1] > result.history[0]
    earlier, later = market.part(None, 1050), market.part(1050, None)
    assert backtest.replay(result.x, earlier, 0.002).score == pytest.approx(result.fun, abs=1e-4)

    unseen = backtest.replay(result.x, later, 0.002)
    shown(page, "Unseen score", unseen.score, 1e-4)
    path = page.locator("#curves .colour-0").get_attribute("d").replace("h0", "")
    x, y = np.array([point.split() for point in path[1:].split("L")], float).T
    steps = np.round((x - x[0]) / np.ptp(x) * 450).astype(int)
    assert np.corrcoef(y, unseen.equity[steps])[0, 1] < -0.9999
