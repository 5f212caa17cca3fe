"""Objects, and values such as `None` and strings that the data chooses between."""

import copy
import dataclasses
import enum
import functools
import math
from collections import deque
from dataclasses import InitVar, dataclass, field
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numpy as np

from support.programs.cases import FLOATS, INTS, SERIES, VECTORS, case

MODES = {"slow", "fast"}


class Phase(enum.Enum):
    IDLE = 0
    RISING = 1
    FALLING = 2


@dataclass
class Position:
    entry: float
    size: int = 1


@case(FLOATS, SERIES)
def none_until_it_is_set(x, prices):
    entry = previous = position = first = best = None
    gain = swing = 0.0
    for t, price in enumerate(prices):
        if t > 0:
            swing += abs(price - previous) + math.sqrt(max(previous, 0))
        previous = price
        if entry is None and price < 2 + x / 10:
            entry = price
        elif entry is not None and price > entry * 1.2:
            gain, entry = gain + price - entry, None
        if position is None:
            position = Position(price) if price > 2 else None
        elif position.size > 3:
            position = None
        else:
            position.size += 1
        if first is None and price > 3 + x / 10:
            first = t
        if best is None or price * x > best[0]:
            best = price * x, t
    size = position.size if position else 0
    return gain, swing, entry or 0.0, size, -1 if first is None else prices[first], best


def _crossing(values, level):
    for i, value in enumerate(values):
        if value > level:
            return i


@case(FLOATS, SERIES)
def a_helper_that_may_find_nothing(x, values):
    found = _crossing(values, x)
    return found is None, values[:found].sum(), found == 0, isinstance(found, int | float)


@case(FLOATS, SERIES)
def states_that_are_strings_and_enums(x, values):
    mode, phase, total = "slow", Phase.IDLE, 0.0
    rates, visits = {"slow": 0.5, "fast": 2.0, "off": 0.0}, dict.fromkeys(Phase, 0)
    for value in values:
        if mode == "slow" and value > 2:
            mode = "fast"
        elif mode in MODES and value > 3 + x / 10:
            mode = "off"
        elif mode not in {"slow", "fast"} and value < 2.5:
            mode = "slow"
        match phase, mode:
            case Phase.IDLE, "fast" | "off":
                phase = Phase.RISING
            case Phase.RISING, _ if value < 2:
                phase = Phase.FALLING
            case other, "slow" if other is Phase.FALLING:
                phase = Phase(0)
        visits[phase] += 1
        total += rates[mode] * value + phase.value + mode.upper().startswith("F")
    return total, list(visits.values()), len(mode)


@case(INTS)
def things_chosen_by_a_number(n):
    shape = (math.sin, math.cos, lambda x: x * n)[n % 3]
    name, weights = [("a", np.ones(2)), ("b", np.arange(2.0))][n % 2]
    costs = {0: 1.5, 2: 2.5, 5: 4.0}
    costs[5 if n > 3 else 0] += 1
    named = {f"k{i}": i * n for i in range(3)}
    named.update(k0=7)
    return shape(0.5), name == "b", weights * 2, costs.get(n, -1.0), n in costs, named["k0"]


class Controller:
    def __init__(self):
        self.gain, self.total, self.last = 0.0, 0.0, None
        self.errors, self.recent, self.state = [], deque(maxlen=3), np.zeros(2)
        self.limits = {"high": 2.0}

    def step(self, error):
        self.total += error
        change = 0.0 if self.last is None else error - self.last
        self.last = error
        self.errors.append(error)
        self.recent.append(error)
        self.state[0] += change
        return min(self.gain * error + 0.1 * self.total + change, self.limits["high"])


_CONTROLLER = Controller()


@case(FLOATS, _CONTROLLER, {"rate": 0.1, "owner": _CONTROLLER})
def each_row_changes_its_own_copy_of_an_argument(x, controller, settings):
    controller.gain, level = abs(x) / 10, 0.0
    settings["rate"] *= 2
    for _ in range(40):
        level += settings["rate"] * controller.step(1 - level)
    owner = settings["owner"]
    return level, owner.total, owner.errors, sum(owner.recent), owner.state


class Vec(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vec(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vec(scale * self.x, scale * self.y)

    def __abs__(self):
        return math.hypot(self.x, self.y)


class Ring:
    def __init__(self, size):
        self.items = [0.0] * size

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[i % len(self)]

    def __setitem__(self, i, value):
        self.items[i % len(self)] = value

    def __iter__(self):
        yield from self.items

    def __iadd__(self, value):
        self[0] += value
        return self

    def __neg__(self):
        return -sum(self)


@case(FLOATS)
def special_methods(x):
    at, ring = Vec(x, 1.0), Ring(4)
    alias = ring
    for i in range(10):
        at += 0.1 * at._replace(x=-at.y, y=at.x)
        ring[i] = abs(at)
    ring += x
    return at, -alias, len(ring), x in ring, at._asdict()["y"]


@dataclass(frozen=True, order=True)
class Base:
    rate: float
    SCALE: ClassVar[float] = 2.0

    def value(self):
        return self.rate * self.SCALE


@dataclass(frozen=True, order=True)
class Derived(Base):
    shift: InitVar[float] = 0.0
    offset: float = field(default=0.0, init=False)

    def __post_init__(self, shift):
        object.__setattr__(self, "offset", shift + 1)

    def value(self):
        return super().value() + self.offset


class Tank(Position):
    def __init__(self, level):
        super().__init__(entry=level, size=2)
        self.levels = [level]

    @functools.cached_property
    def start(self):
        return self.entry


@functools.cache
def _doubled(x):
    return 2 * x


@case(FLOATS)
def inheritance_and_copies(x):
    base, tank = Base(x), Tank(x)
    changed = dataclasses.replace(base, rate=0.5)
    first, shallow, deep = tank.start, copy.copy(tank), copy.deepcopy(tank)
    tank.entry += 1
    tank.levels.append(1.0)
    space = SimpleNamespace(a=_doubled(x))
    setattr(space, "b", getattr(space, "c", 3))  # noqa: B010
    order = base < changed, base == changed, hasattr(space, "b"), hasattr(tank, "b")
    lengths = len(shallow.levels), len(deep.levels)
    fields = dataclasses.astuple(tank), dataclasses.asdict(base)["rate"]
    return Derived(x, 2.0).value(), first + tank.start, shallow.entry, lengths, order, fields


@case(VECTORS)
def results_by_name(x):
    with np.errstate(divide="ignore"):
        ratio = x[0] / x[1]
    return {"ratio": ratio, "parts": {"head": x[:2]}, "position": Position(x[2], 3)}


@case(FLOATS)
def a_loop_fills_a_dict_and_its_first_pass_assigns(x):
    squares = {}
    for k in range(4):
        squares[k] = x * k * k
    for t in range(20):
        if t == 0:
            level = x
        else:
            level += 0.1 * (t - level)
    return list(squares.values()), level


@dataclass
class Agent:
    wealth: float
    place: np.ndarray

    def move(self, step):
        self.place += step


@case([1, 2, 3], SERIES)
def the_data_picks_which_one_changes(n, prices):
    agents, spikes = [Agent(float(i), np.zeros(2)) for i in range(3)], [[], [], []]
    for t, price in enumerate(prices):
        agents[t * n % 3].move(price)
        min(agents, key=lambda agent: agent.wealth).wealth += price
        spikes[int(price) % 3].append(t)
    low, high = np.zeros(2), np.ones(2)
    either = low if n > 1 else high
    twin = copy.deepcopy([either])
    either[0], twin[0][1] = 5.0, 7.0
    totals = [agent.wealth for agent in agents], [sum(times) for times in spikes]
    return totals, agents[n % 3].place, agents[0] is agents[n % 3], low, high, twin


@case([1.0, 2.0, 3.0], SERIES)
def a_trade_is_closed_and_filed(limit, prices):
    closed, trade = [], None
    for price in prices:
        if trade is None:
            if price < limit:
                trade = {"bought": price, "sold": 0.0}
        elif price > trade["bought"] + 0.2:
            trade["sold"] = price
            closed.append(trade)
            trade = None
    return sum(trade["sold"] - trade["bought"] for trade in closed)
