"""Each workload twice: the package's own function, and its loop cut into steps.

A row's inputs come from one of a few random streams, in turn, so CPython can say what every row
must give. The streams are some on which rounding does not grow: an argmax near a tie, or a chaotic
orbit, would leave no way to tell a right answer from a wrong one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgfuse.bench.protocol import CONTROL, Work
from wgfuse.core.random import Random
from wgfuse.workloads import acrobot, backtest, functions, mountaincar, nbody
from wgfuse.workloads.backtest.strategy import FEE, Account
from wgfuse.workloads.policy import Vector

SEED = 0


class Stepwise(NamedTuple):
    """`whole` gives what `result` does after `start` and every `step`. A state is a vector."""

    whole: Callable[[Vector, Any], Any]  # Of a row's inputs, and `shared`.
    start: Callable[[Vector], Vector]  # Of its inputs.
    step: Callable[[Vector, int, Vector, Any], Vector]  # Of the state, its number, and those two.
    result: Callable[[Vector], Any]
    bounds: Sequence[tuple[float, float]]  # Of the inputs.
    streams: Sequence[int]
    tolerance: float = 1e-3
    shared: Any = None

    def inputs(self) -> Vector:
        """A row for each stream."""
        low, high = np.transpose(self.bounds)
        rows = [
            Random(SEED).stream(each, dtype="float32").random(len(low)) for each in self.streams
        ]
        inputs: Vector = (low + (high - low) * np.array(rows)).astype(np.float32)
        return inputs


def _acrobot(work: Work) -> Stepwise:
    def step(state: Vector, _: int, genes: Vector, __: None) -> Vector:
        a, b, p, q, total = state
        a, b, p, q = acrobot.euler_step(a, b, p, q, acrobot.act(genes, a, b, p, q))
        return np.array([a, b, p, q, total + acrobot.height(a, b)])

    return Stepwise(
        lambda genes, _: acrobot.acrobot_euler(genes, work.steps),
        lambda genes: np.array([*acrobot.EULER_START, 0.0]),
        step,
        lambda state: state[4] / work.steps,
        [(-1.0, 1.0)] * acrobot.POLICY.genes,
        streams=(0, 2, 12, 16, 17, 23, 25, 35, 56, 69, 88),
    )


def _mountaincar(work: Work) -> Stepwise:
    """The last input is where the car starts. A state ends with its return, and its arrival."""
    assert work.steps == mountaincar.STEPS

    def start(inputs: Vector) -> Vector:
        return np.array([inputs[-1], 0.0, 0.0, 0.0])

    def step(state: Vector, _: int, inputs: Vector, __: None) -> Vector:
        if state[3]:
            return state
        action = np.argmax(mountaincar.POLICY.forward(inputs[:-1], state[:2]))
        after = mountaincar.step(state[:2], action)
        return np.array([*after, state[2] - 1, 1.0 * mountaincar.ended(after)])

    return Stepwise(
        lambda inputs, _: mountaincar.episode(inputs[:-1], start(inputs)[:2]),
        start,
        step,
        lambda state: state[2],
        [*mountaincar.BOUNDS, (-0.6, -0.4)],
        streams=(0, 10, 91, 121, 181, 235, 298, 425, 456, 539, 576),  # All but the first arrive.
        tolerance=0.0,
    )


def _backtest(work: Work) -> Stepwise:
    assets = work.width

    def packed(it: Account) -> Vector:
        numbers = it.growth, it.peak, it.drawdown, it.deepest, it.last_return
        return np.array([*it.weights, *it.memory, *numbers])

    def unpacked(state: Vector) -> Account:
        it = Account(assets)
        it.weights, it.memory = state[:assets], state[assets : assets + 2]
        it.growth, it.peak, it.drawdown, it.deepest, it.last_return = state[assets + 2 :]
        return it

    def step(state: Vector, close: int, genes: Vector, market: backtest.Market) -> Vector:
        account, (signals, equal, momentum, returns) = unpacked(state), market
        turnover = account.trade(genes, signals[close], equal[close], momentum[close])
        account.hold(returns[close], FEE * turnover)
        return packed(account)

    market = backtest.market_of(backtest.synthetic(SEED, work.steps, assets).closes)
    return Stepwise(
        backtest.backtest,
        lambda genes: packed(Account(assets)),
        step,
        lambda state: unpacked(state).score,
        backtest.BOUNDS,
        streams=range(5),
        shared=backtest.Market(*(field.astype(np.float32) for field in market)),
    )


def _nbody(work: Work) -> Stepwise:
    def step(state: Vector, _: int, __: Vector, one: int) -> Vector:
        nbody.leapfrog(state.reshape(work.width, -1), one)
        return state

    body = [(0.5 / work.width, 1.5 / work.width), *[(-2.0, 2.0)] * 3, *[(-0.5, 0.5)] * 3]
    return Stepwise(
        lambda system, _: nbody.nbody(system.reshape(work.width, -1), work.steps).reshape(-1),
        lambda system: system.copy(),
        step,
        lambda state: state,
        body * work.width,
        streams=range(3),
        shared=1,  # A loop that may be long keeps the bodies in registers, which is far faster.
    )


def _rastrigin(work: Work) -> Stepwise:
    """It has no loop over time. So it is one step, and fusion should gain nothing."""
    reach = functions.REACH[CONTROL]
    return Stepwise(
        lambda x, _: functions.rastrigin(x),
        lambda x: np.zeros(1),
        lambda state, _, x, __: state + functions.rastrigin(x),
        lambda state: state[0],
        [(-reach, reach)] * work.width,
        streams=range(7),
        tolerance=2e-4 * work.width,  # A term is about 19.
    )


WORKLOADS = {
    "acrobot": _acrobot,
    "mountaincar": _mountaincar,
    "backtest": _backtest,
    "nbody": _nbody,
    CONTROL: _rastrigin,
}
