"""Control flow, numbers, structure and arrays."""

import dataclasses
import enum
import functools
import math
from typing import NamedTuple

import numpy as np

import wgfuse
from support.programs.cases import FLOATS, INTS, SERIES, VECTORS, case

# Control flow


@case(INTS)
def loop_variable_outlives_its_loop(n):
    for i in range(5):
        last = i * n
    while i < n:
        i += 2
    return i, last


@case(INTS)
def break_continue_and_else(n):
    total = 0
    for i in range(10):
        if i % 3 == 0:
            continue
        if i == n:
            break
        total += i
    else:
        total = -total
    k = 0
    while k < n:
        k += 1
        if k == 6:
            break
    else:
        k += 100
    return total, k


@case(INTS)
def return_from_nested_loops(n):
    for i in range(6):
        j = 0
        while True:
            j += 1
            if i * j == n * 2:
                return i, j
            if j > i:
                break
    return -1, -1


@case(INTS)
def many_early_returns(n):
    for limit in (-3, -1, 0, 1, 2, 3, 4, 5, 6):
        if n < limit:
            return limit * 2
    return 99


@case(INTS)
def ranges_that_differ_by_row(n):
    up = sum(i for i in range(n))
    down = sum(i * i for i in range(n, -3, -2))
    strided = sum(range(-5, 7, n or 1))
    return up, down, strided, len(range(n, 5))


@case(INTS)
def right_side_first(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a, b


@case(FLOATS)
def types_widen_where_paths_meet(x):
    total, hits = 0, False
    for _ in range(3):
        total += 0.5
        hits += x > 0
    return total, hits, (1 if x > 0 else 2.5), (x or 4), (x and 3)


@case(INTS, SERIES[:5])
def conditions_short_circuit(i, a):
    inside = 0 <= i < len(a) and a[i] > 2
    return inside, (i != 0 and 10 // i > 2), not (i < 0 or 7 % (i + 1)), (m := i * 2) + m


@case(INTS)
def target_is_evaluated_once_and_first(n):
    x, calls = np.array([1, 2, 3]), [0]

    def bump(a):
        a[0] += 10
        calls[0] += 1
        return n

    x[0] += bump(x)
    x[bump(x) % 3] += 5
    return x, calls[0]


@case(INTS)
def exit_that_would_have_held_before_the_first_step(n):
    """Mesa 22 miscompiles these loops if it can see their limits."""
    k, level = 0, 0.0
    for _ in range(8):
        k += 1
        if k == 0:
            break
    for _ in range(8):
        level += 0.5
        if level <= 0:
            break
    return k + n, level


@case(FLOATS, SERIES)
def first_pass_differs_from_the_rest(x, series):
    total, previous, moves = 0, None, 0.0
    for i in range(300):
        total += np.array([x, i % 2])
    for y in series:
        if previous is not None:
            moves += abs(y - previous)
        previous = y
    best = None
    while best is None or best < 5:
        best = x if best is None else best + 2
    return total, moves, best


@case(INTS)
def collatz(n):
    n, steps = abs(n) + 20, 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@case(FLOATS)
def names_that_are_keywords_elsewhere(target):
    type, step, _, __x, θ = target, 2, 3.0, 4, 0.5
    for loop in range(3):
        var = fn = inputs = status = select = f32 = wg_fault = t1 = type + loop
        type = var + fn * θ - inputs + status * 0.25 - select + f32 - wg_fault + t1
    return type + step + _ + __x


@case(FLOATS)
def infinite_constants(x):
    best, worst = math.inf, float("-inf")
    for k in range(3):
        best, worst = min(best, x * k), max(worst, x * k)
    if x > 100:
        best = np.float64(1.0) / 0.0
    return best, worst, math.isinf(x + math.inf), x < 3.4028235e38


# Functions


def scaled(x, factor=2.0, *rest, offset=1, **more):
    return x * factor + offset + sum(rest) + more.get("extra", 0)


def compose(f, g):
    return lambda x: f(g(x))


@wgfuse.fuse
def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


@case(FLOATS, functools.partial(scaled, offset=5))
def calls_of_every_kind(x, given):
    from math import sqrt

    count = 0

    def tick(by=1):
        nonlocal count
        count += by

    for _ in range(3):
        if x > 0:
            tick()
    tick(by=10)
    first, *middle, last = (x, 1, 2, 3)
    both = compose(sqrt, abs)
    options = {"offset": last, "extra": 7}
    return scaled(x), scaled(first, *middle, **options), both(x), count, factorial(5), given(x)


# Structures


class Gains(NamedTuple):
    p: float
    d: float = 0.5


class Mode(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclasses.dataclass
class Body:
    x: float
    v: float = 0.0
    trail: list = dataclasses.field(default_factory=lambda: [0.0, 0.0])

    @property
    def energy(self):
        return 0.5 * self.v**2

    def push(self, force):
        self.v += force
        self.x += self.v
        self.trail.append(self.x)
        self.trail.pop(0)


class Filter:
    RATE = 0.25

    def __init__(self, level):
        self.__level = level

    def __call__(self, x):
        self.__level += self.RATE * (x - self.__level)
        return self.__level


@case(FLOATS, Gains(0.25), {"steps": 5, "mode": Mode.FAST, "name": "a", "cap": None})
def objects_cost_nothing(x, gains, config):
    body, smooth, level = Body(x), Filter(0), 0
    for _ in range(config["steps"]):
        body.push(-gains.p * body.x - gains.d * body.v)
        level = smooth(body.x)
        if config["mode"] is Mode.FAST and config["name"] == "a" and config["cap"] is None:
            gains = Gains(gains.p * 0.5, d=gains.d)
    return body.x, body.energy, body.trail, level, gains.p


@case(INTS)
def lists_and_dicts(n):
    squares = [i * n for i in range(5) if i != 2]
    grown = []
    for i in range(3):
        grown.append(i + n)
    counts = [0] * 4
    for i in range(abs(n)):
        counts[i % 4] += 1
    table = {name: k * n for k, name in enumerate("abc", 1)}
    table["b"] += 1
    weighted = sum(a * b for a, b in zip(squares, reversed(grown), strict=False))
    return (
        squares + grown,
        counts,
        sum(table.values()),
        weighted,
        (10, 20, 30, 40, 50)[n % 5],
        n in (1, 2, 3),
        any(v > 5 for v in squares),
        max(grown),
    )


@case(FLOATS)
def state_rebuilt_on_each_pass(x):
    state, other = {"x": x, "v": [0, 1]}, [1.0, 2.0]
    for _ in range(4):
        state = {"x": state["x"] + state["v"][1], "v": [state["x"], state["v"][0]]}
        other = [other[1], other[0] + x]
    return state["x"], state["v"], other


@case(INTS, [float(i) for i in range(30)])
def long_list_argument(i, prices):
    return prices[i], sum(prices[2:i]), len(prices), np.mean(prices)


# Arrays


@case(VECTORS)
def arrays_are_references(v):
    s = v.copy()
    previous, head = s, s[:2]
    s += 1
    head[0] = 50
    grid = s.reshape(2, 3).T
    grid[2, 0] = -1
    return previous, head, grid, v


@case(VECTORS)
def row_may_be_written(v):
    v[0] = 0
    v *= 2
    return v


@case(VECTORS)
def overlapping_assignment(v):
    a, b = v.copy(), v.copy()
    a[1:] = a[:-1]
    b[::-1] += b
    return a, b


@case(VECTORS)
def fresh_on_every_pass(v):
    total = 0.0
    for i in range(4):
        z = np.zeros(3)
        z[i % 3] += v[i]
        total += z.sum()
    return total


@case(VECTORS)
def arrays_rebound_in_loops(v):
    u, spare, best = v.copy(), np.zeros(6), np.zeros(6)
    for _ in range(5):
        for i in range(1, 5):
            spare[i] = 0.5 * (u[i - 1] + u[i + 1])
        u, spare = spare, u
    s = v
    for _ in range(3):
        before = s
        s = s * 0.5 + 1
        if s[0] > s[1]:
            best = s
    return u, spare, before, s, best


@case(VECTORS)
def linear_algebra(v):
    m = v.reshape(2, 3)
    return m @ m.T, v[:2] @ m, m.dot(v[3:]), v @ v, np.outer(v[:2], v), np.linalg.norm(m, axis=1)


@case(VECTORS)
def reductions(v):
    m = v.reshape(2, 3)
    whole = m.sum(), m.mean(), m.min(), np.max(m), m.argmax(), np.argmin(v), v.prod(), v.std()
    along = m.sum(0), m.max(axis=1, keepdims=True), m.argmin(-1), np.var(m, 1, ddof=1)
    return whole, along, (v > 0).sum(), (v > 1).any(), np.all(v < 1)


@case(VECTORS)
def constructors_and_broadcasting(v):
    joined = np.concatenate([v[:2], [1, 2], np.arange(2)])
    return (
        joined * np.linspace(0, 1, 6),
        np.stack([v, -v], axis=1),
        v[:, None] * np.ones(2) + np.full((6, 1), 3),
        np.where(v > 0, v, 0),
        np.clip(v, -0.5, None),
        np.eye(2) * v[0],
        (v * 3).astype(int),
        np.array([[v[0], 1], [2, 3]]).T.ravel(),
        np.zeros_like(v, dtype=int) + np.sign(v),
        v[..., ::-2],
    )


@case(INTS, SERIES)
def slices_that_differ_by_row(n, series):
    window = series[n : n + 12]
    return window.sum(), len(window), series[:n:-3].sum(), series[n], series[-1]


@case(FLOATS, SERIES)
def loop_over_a_shared_series(rate, series):
    level, levels = series[0], np.zeros(len(series))
    for t, y in enumerate(series):
        level += 0.1 * rate * (y - level) / 4
        levels[t] = level
    return np.mean((levels - series) ** 2), y


@case(FLOATS)
def long_arrays_live_in_scratch(x):
    a = np.zeros(3000)
    for i in range(3000):
        a[i] = x * (i % 7)
    b = a[::-1] + a
    return b.sum(), b[int(abs(x))]


WEIGHTS = np.array([[1.0, -2.0, 0.5], [0.0, 3.0, 1.5]])
LAYERS = (3, 2, 1)


@case(VECTORS)
def global_constants(v):
    offset, total = 0, 0.0
    for i in range(len(LAYERS)):
        total += (v[offset : offset + LAYERS[i]] * 2).sum()
        offset += LAYERS[i]
    return total, WEIGHTS @ v[:3], WEIGHTS[int(v[0] > 0)]


@case(VECTORS)
def two_kinds_of_boolean(v):
    x = float(v[0])
    return (v[0] > 0) + (v[1] > 0), (x > 0) + (x > -1), ~(v[0] > 0), ~int(x > 0), ~(v > 0) | (v > 1)


@dataclasses.dataclass
class Plain:
    a: float


class Undecorated(Plain):
    def __post_init__(self):  # The generated `__init__` knows nothing of this.
        self.a *= 10


@case(VECTORS)
def corners_of_python_and_numpy(v):
    items = [1.0] * 6
    items += v  # NumPy takes this over, so the list is not extended.
    grid = v.reshape(2, 3).copy()
    grid.ravel()[0] = 9
    nan = v[0] * np.nan
    classes = isinstance(v[0], np.floating), isinstance(float(v[0]), float), isinstance(v, list)
    filtered = max(x for x in np.concatenate([v, [0.1]]) if x > 0), min(i for i in range(3, 900))
    ufuncs = np.greater(v, 0), np.radians([1, 2]), grid.std(axis=(0, 1)), v.clip(min=0)
    equal = nan in [nan], np.float32(0.1) == 0.1
    return items, grid, Undecorated(v[0]).a, classes, filtered, ufuncs, equal


@case(INTS, 1.0, 0.001)
def counts_of_steps_come_out_as_in_float64(n, duration, dt):
    return int(duration / dt) + n, math.ceil(0.3 * duration / (100 * dt))


@case(INTS)
def uint32_wraps(n):
    h = np.uint32(n + 4)
    for _ in range(3):
        h = (h * 2654435761 + 12345) ^ (h >> 13) ^ (h << 7)
    return h, h % 1000, h // 7, int(h >> 1)


@case(FLOATS)
def values_carried_between_passes(angle):
    speed, total = 0.0, 0.0
    for i in range(20):
        speed -= 0.1 * math.sin(angle) + 0.01 * math.exp(-speed * speed)
        angle = (angle + 0.2 * np.clip(speed, -3, 3) + math.pi) % math.tau - math.pi
        if i == 15 and angle > 0:
            break
        total += math.cos(angle) + math.exp(-speed * speed)
    return total
