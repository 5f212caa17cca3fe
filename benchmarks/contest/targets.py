"""The speeds that wgfuse sets out to reach, and what was measured."""

from dataclasses import replace

from contest import plan
from contest.plan import ACROBOT, BACKTEST, LARGE, WGFUSE

BEST_JAX = plan.JAX, plan.JAX_WRITTEN_OUT
SMALL_MAP_SECONDS = 300e-6


def targets(results):
    """Each that can be judged, as (what, the target, the figure, its unit, whether it is met)."""
    median = results.median

    def faster(what, case, peers, times, ours=WGFUSE):
        if (mine := median(case, ours)) and (theirs := median(case, *peers)):
            yield what, f"at least {times:,}×", theirs / mine, "×", theirs / mine >= times

    def within(what, mine, theirs, times):
        if mine and theirs:
            yield what, f"at most {times}×", mine / theirs, "×", mine / theirs <= times

    def near_cuda(name, case):
        for ours, what in (WGFUSE, name), (plan.FAST_WGFUSE, "the same with `fast_math=True`"):
            times = median(case, ours), median(case, plan.FAST_CUDA)
            yield from within(f"{what}: time over fast-math CUDA's", *times, 1.5)

    name = f"acrobot-euler, {ACROBOT.rows:,} rows"
    yield from faster(f"{name}: speed over JAX's best", ACROBOT, BEST_JAX, 20)
    yield from faster(f"{name}: speed over eager PyTorch's", ACROBOT, [plan.EAGER], 1500)
    yield from near_cuda(name, ACROBOT)
    name = f"acrobot-euler, {LARGE.rows:,} rows"
    yield from faster(f"{name}: speed over JAX's best", LARGE, BEST_JAX, 15)
    yield from faster(f"{name}: speed over plain CUDA's", LARGE, [plan.CUDA], 1)
    yield from near_cuda(name, LARGE)
    yield from faster("backtest: speed over JAX's best", BACKTEST, BEST_JAX, 15)

    search = replace(plan.RASTRIGIN, method="ga")
    yield from faster("rastrigin: the GA's speed over the same in JAX", search, [plan.SAME_GA], 1)
    for method in plan.METHODS:
        times = median(replace(ACROBOT, method=method), WGFUSE), median(ACROBOT, WGFUSE)
        yield from within(
            f"acrobot-euler: a `{method}` generation over its evaluation", *times, 1.3
        )

    if small := median(plan.SMALL, WGFUSE, kind="single"):
        target = f"under {1e6 * SMALL_MAP_SECONDS:g} µs"
        yield "one small `map`", target, 1e6 * small, " µs", small < SMALL_MAP_SECONDS

    for ours, times in (plan.SOFTWARE, 10), (plan.CPU_RUNNER, 4):
        what = f"{ours.removeprefix('wgfuse, ')}: speed over per-step NumPy's"
        yield from faster(what, ACROBOT, [plan.HOST], times, ours)
