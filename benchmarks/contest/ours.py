"""wgfuse's forms. Each returns `run`, as the peers' do."""

from functools import cache
from itertools import pairwise
from math import cos, sin

import numpy as np

import wgfuse
from contest.cases import SEED, Case
from wgfuse.compiler.targets import target_of
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.runtime.runner import Runner
from wgfuse.runtime.selection import select
from wgfuse.workloads import acrobot, backtest, functions, mountaincar, nbody, pi
from wgfuse.workloads.acrobot import EULER_START, act, euler_step, height

START = *EULER_START, 0.0  # Of acrobot-euler: its state, and the sum of its heights.


def mapped(case, device=None, fast_math=False):
    function, *shared = call_of(case, lambda array: wgfuse.to_device(array, device))
    function = wgfuse.fuse(function, dtype="float32", fast_math=fast_math)
    return runner(function, (wgfuse.to_device(case.batch(), device), *shared), device)


def runner(function, args, device):
    def run(calls):
        if calls == 1:
            return function.map(*args)
        # `map` always waits for its results, so there is no public way to queue calls.
        return function._call(args, {}, None).run(device, repeats=calls)

    return run


def call_of(case, place):
    """The fused function, and what follows the batch among its arguments."""

    def unless(default):
        return () if case.size.length == default else (case.size.length,)

    match case.workload:
        case "acrobot-euler" if case.hidden != Case.hidden:
            return _acrobot_with(case.layers), *unless(acrobot.STEPS)
        case "acrobot-euler":
            return acrobot.acrobot_euler, *unless(acrobot.STEPS)
        case "backtest":
            return backtest.backtest, backtest.Market(*map(place, case.market()))
        case "mountaincar":
            return mountaincar.mountaincar, wgfuse.Random(SEED)
        case "nbody":
            return nbody.nbody, *unless(nbody.STEPS)
        case "pi":
            return pi.hits, wgfuse.Random(SEED), *unless(pi.POINTS)
    return (getattr(functions, case.workload),)


def search(case):
    """Here, `run` takes a number of generations, and gives the best score."""
    function, *args = call_of(case, None)
    solve = wgfuse.minimize if case.sign > 0 else wgfuse.maximize
    bounds = [(-case.REACH, case.REACH)] * case.genes
    settings = {
        "method": case.method,
        "population": case.size.rows,
        "seed": SEED,
        "dtype": "float32",
    }

    def run(generations):
        result = solve(
            function, bounds, args=tuple(args), generations=generations, progress=False, **settings
        )
        assert result.nit == generations, result.message
        return np.array(result.fun)

    return run


def unfused(case, waiting=False, rows_last=False):
    """acrobot-euler from the same compiler and runtime, but with a dispatch for each step."""
    (rows, steps), genes, device = case.size, case.batch(), select()
    builder = ProgramBuilder(lambda rows: target_of(device, rows), precision="float32")
    genes = builder.data("genes", np.ascontiguousarray(genes.T) if rows_last else genes)
    state = builder.array("state", np.float32, len(START), rows)
    scores = builder.array("scores", np.float32, rows)

    def one_step(row, tick, steps, genes, state, scores):
        a, b, p, q, total = state[:, row] if tick % steps else np.array(START)
        torque = act(genes[:, row] if rows_last else genes[row], a, b, p, q)
        a, b, p, q = euler_step(a, b, p, q, torque)
        total += height(a, b)
        state[:, row] = np.array([a, b, p, q, total])
        scores[row] = total / steps

    @cache
    def compiled():
        step = builder.kernel(one_step, rows, steps, genes, state.out, scores.out, last=True)
        return Runner(device, builder.program({"step": [step]}))

    def run(calls):
        runner, ticks = compiled(), calls * steps
        for _ in range(ticks - 1 if waiting else 0):
            runner.run("step")
        (words,) = runner.run("step", 1 if waiting else ticks, [scores.name])
        return words.view(np.float32)

    return run


def _acrobot_with(sizes):
    """acrobot-euler, with a policy of these layers."""
    layers = tuple(pairwise(sizes))

    @wgfuse.fuse(dtype="float32")
    def acrobot_euler(genes, steps=acrobot.STEPS):
        a, b, p, q, total = START
        for _ in range(steps):
            x, at = np.array([cos(a), sin(a), cos(b), sin(b), p, q]), 0
            for inputs, outputs in layers:
                w = genes[at : at + outputs * inputs].reshape(outputs, inputs)
                x = np.tanh(x) if at else x
                at += outputs * (inputs + 1)
                x = w @ x + genes[at - outputs : at]
            a, b, p, q = euler_step(a, b, p, q, np.argmax(x) - 1)
            total += height(a, b)
        return total / steps

    return acrobot_euler
