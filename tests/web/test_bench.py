"""The browser's side of the benchmark, part by part. tests/hub/test_site.py runs it whole."""

import pytest
from support.runs import changed, flat, made_up
from support.suites import little

from wgfuse.bench.scores import scores_of

# Its trials only say how long they took. `hide` are those in which the tab is hidden.
ROUNDS = """async ([rules, timer, hide]) => {
    const { Rounds } = await import("./bench/rounds.js");
    const become = (hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
    };
    let [trials, unseen] = [0, 0];
    const trial = async (repeats) => {
        unseen += document.hidden;
        const seconds = Math.floor(repeats * 1e-3 / timer) * timer;
        if (!hide.includes(++trials)) return { seconds };
        become(true);
        if (trials % 2) become(false);
        else setTimeout(become, 20, false);
        return { seconds: 99 };
    };
    const rounds = new Rounds(rules, timer, 0, new AbortController().signal);
    return { ...(await rounds.time({ trial })).trial, discarded: rounds.discarded, unseen };
}"""

MEASURE = """async (suite) => {
    const [{ measure }, { openDevice }] = await Promise.all(
        ["bench/measure", "runner"].map((name) => import(`./${name}.js`)),
    );
    const said = [];
    const { signal } = new AbortController();
    const run = measure(await openDevice(), suite, signal, (it) => said.push(it));
    return [await run.catch((error) => error.message), said];
}"""


@pytest.fixture(scope="module")
def suite():
    return little().to_json()


@pytest.mark.parametrize("rounds", [9, 10, 15])
def test_a_page_works_out_pythons_scores(modules, suite, rounds):
    timings = made_up(size="quick", noise=0.3)["timings"]
    for path, value in flat(timings).items():
        if isinstance(value, list):
            longer = [*value, *(1.1 * it for it in value), 0.9 * value[0]]
            timings = changed(timings, path[1:], longer[:rounds])
    script = "async (args) => (await import('./bench/scores.js')).scoresOf(...args)"
    found = modules.evaluate(script, [timings, suite | {"cases": {}}])
    assert flat(found) == pytest.approx(flat(scores_of(timings, "quick")), rel=1e-12)


def test_rounds_in_a_hidden_tab_are_discarded(modules, suite):
    found = modules.evaluate(ROUNDS, [suite["rules"], 1e-6, [1, 6, 7]])
    assert (found["discarded"], found["unseen"], len(found["seconds"])) == (3, 0, 9)
    assert 0.03 <= min(found["seconds"]) <= max(found["seconds"]) < 0.04


def test_a_coarse_clock_gets_longer_rounds_or_is_refused(modules, suite):
    found = modules.evaluate(ROUNDS, [suite["rules"], 0.1, []])
    assert min(found["seconds"]) >= 2
    assert found["seconds"][0] / found["repeats"] == pytest.approx(1e-3, rel=0.05)
    with pytest.raises(Exception, match="steps of 1000 ms, which is too coarse"):
        modules.evaluate(ROUNDS, [suite["rules"], 1, []])


def test_the_clocks_step_is_found(modules):
    script = """async () => {
        const { timerSeconds } = await import("./bench/rounds.js");
        performance.now = () => Math.floor(Performance.prototype.now.call(performance) / 50) * 50;
        const found = timerSeconds();
        delete performance.now;
        return found;
    }"""
    assert modules.evaluate(script) == 0.05


def test_a_wrong_output_is_found_before_anything_is_timed(modules, suite):
    wrong = changed(suite, "cases.nbody.expected", lambda old: [old[0] + 0.002, *old[1:]])
    message, said = modules.evaluate(MEASURE, wrong)
    assert "fused nbody got 86 of 7168 outputs wrong" in message and said == ["Checking nbody"]
    message, _ = modules.evaluate(MEASURE, changed(suite, "cases.nbody.unfused.ticks", 99))
    assert "unfused nbody got 7168 of 7168 outputs wrong: the first is NaN" in message


def test_browsers_and_systems_are_told_apart(modules):
    mac, kit = "Macintosh; Intel Mac OS X 10_15_7", "AppleWebKit/537.36 (KHTML, like Gecko)"
    agents = {
        (
            f"Windows NT 10.0; Win64) {kit} Chrome/150.0 Safari/537.36 Edg/149.0",
            9,
        ): "Edge 149 Windows",
        (f"Linux; Android 10; K) {kit} Chrome/150.0 Mobile Safari/537.36", 5): "Chrome 150 Android",
        (f"X11; CrOS x86_64) {kit} Chrome/150.0 Safari/537.36", 0): "Chrome 150 ChromeOS",
        ("X11; Linux x86_64; rv:153.0) Gecko/20100101 Firefox/153.0", 0): "Firefox 153 Linux",
        (f"{mac}) {kit} Version/26.1 Safari/605.1.15", 0): "Safari 26 macOS",
        (f"{mac}) {kit} Version/26.1 Safari/605.1.15", 5): "Safari 26 iOS",
        ("Toaster)", 0): "Other  Other",
    }
    script = """async (args) =>
        Object.values((await import("./bench/platform.js")).describeAgent(...args)).join(" ")"""
    for (agent, touches), expected in agents.items():
        assert modules.evaluate(script, [f"Mozilla/5.0 ({agent}", touches]) == expected
