"""How a form's `run` is timed. A figure is its quartiles, in seconds."""

import math
import time

import numpy as np

WARM_SECONDS = 0.1  # Lets the GPU's clock rise.
WAKING_SECONDS = 0.2  # The same, after work that has left the GPU mostly idle.
SINGLE_SECONDS = 0.2
BURST_SECONDS = 0.1  # Of queued calls, which makes the one wait after them negligible.
BURSTS = 4
FEWEST = 3
SHORT_SEARCH, LONG_SEARCH = 20, 220  # Generations.
SEARCH_SECONDS = 0.5


def timed(run, count):
    started = time.perf_counter()
    results = run(count)
    return time.perf_counter() - started, results


def quartiles(times):
    return np.percentile(times, [25, 50, 75]).tolist()


def _singles(run, seconds, fewest):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < fewest or time.perf_counter() < deadline:
        taken, results = timed(run, 1)
        times.append(taken)
    return times, results


def _burst(run, seconds):
    """Queues ever more calls, until they take about so long. Gives their number and mean time."""
    calls = 1
    while (taken := timed(run, calls)[0]) < 0.6 * seconds:
        calls = math.ceil(calls * min(seconds / taken, 16))
    return calls, taken / calls


def trial(run):
    """A rough sustained time, to choose among a contestant's forms."""
    return _burst(run, WARM_SECONDS / 2)[1]


def calls(run):
    """The single and sustained times, and the results that each of those ways gave."""
    warming, _ = _singles(run, WARM_SECONDS, 1)
    if min(warming) > BURST_SECONDS:  # One call is a burst in itself, and its own warm-up.
        times, results = _singles(run, 0, FEWEST - 1)
        figure = quartiles([*warming, *times])
        return {"single": figure, "sustained": figure}, [results]
    times, results = _singles(run, SINGLE_SECONDS, FEWEST)
    count = math.ceil(BURST_SECONDS / _burst(run, BURST_SECONDS / 4)[1])
    bursts, (*_, last) = zip(*(timed(run, count) for _ in range(BURSTS)), strict=True)
    figures = {"single": quartiles(times), "sustained": quartiles(np.divide(bursts, count))}
    return figures, [results, last]


def fastest_single(runs, seconds):
    """The form whose single call is quickest, with its quartiles and last results.

    Each form is warmed up and tried for a quarter of the time. One over a second gets no more.
    """
    _singles(next(iter(runs.values())), WAKING_SECONDS, 1)
    tried = {form: _singles(run, seconds / 4, 1) for form, run in runs.items()}
    form = min(tried, key=lambda form: min(tried[form][0]))
    times, results = tried[form]
    if min(times) < 1:
        times, results = _singles(runs[form], seconds, FEWEST)
    return form, quartiles(times), results


def generations(run):
    """A generation's time is the difference between a long search and a short one."""
    run(SHORT_SEARCH)
    short, long = [], []
    while len(long) < FEWEST or sum(short + long) < SEARCH_SECONDS:
        short.append(timed(run, SHORT_SEARCH)[0])
        taken, best = timed(run, LONG_SEARCH)
        long.append(taken)
    each = np.subtract(long, np.median(short)) / (LONG_SEARCH - SHORT_SEARCH)
    return {"sustained": quartiles(each), "single": quartiles(long), "best": float(best)}, [best]
