"""The algebra of indices, against Python's integers at every point."""

import functools
import itertools
import operator
from random import Random

from hypothesis import given
from hypothesis import strategies as st
from support.effort import amount

from wgfuse.tensors import indices
from wgfuse.tensors.indices import clamp, evaluate, flatten, symbol, unflatten, variable
from wgfuse.tensors.scalars import Rewrite
from wgfuse.tensors.sizes import Sizes

n, m = symbol("n"), symbol("m")
i, j, k = variable("i", n), variable("j", 4), variable("k", 2 * m)
POINTS = [
    {"n": a, "m": b, "i": x, "j": y, "k": z}
    for a, b in [(1, 1), (3, 2), (5, 1)]
    for x, y, z in itertools.product(range(a), range(4), range(2 * b))
]


@functools.lru_cache(maxsize=4096)
def known(index):
    return index, [evaluate(index, point) for point in POINTS]


ATOMS = [known(each) for each in (i, j, k, 3 - j, n - 1 - i, 0, 1, 5, n)]
POSITIVE = [known(each) for each in (1, 2, 3, 4, 8, 12, n, m, 2 * m, 4 * n, n * m, n + 1)]


def combine(operation, a, b):
    return operation(a[0], b[0]), list(map(operation, a[1], b[1]))


def clamped_difference(a, b, size):
    values = [min(max(x - y, 0), top - 1) for x, y, top in zip(a[1], b[1], size[1], strict=True)]
    return clamp(a[0] - b[0], size[0]), values


def expression(random, operations):
    """An index that takes so many operations, and its values in plain integers."""
    if not operations:
        return random.choice(ATOMS)
    kind, left = random.randrange(5), random.randrange(operations)
    if kind < 3:
        operation = [operator.mul, operator.floordiv, operator.mod][kind]
        return combine(operation, expression(random, operations - 1), random.choice(POSITIVE))
    a, b = expression(random, left), expression(random, operations - 1 - left)
    if kind == 3:
        return combine(operator.add, a, b)
    return clamped_difference(a, b, random.choice(POSITIVE))


def expressions(count):
    """Hypothesis would take several times as long to draw one as a test takes to check it."""
    for seed in range(count):
        random = Random(seed)
        yield *expression(random, random.randint(1, 8)), random.choice(POSITIVE)


def test_simplifying_keeps_each_value_and_a_proved_bound_holds():
    for index, values, (size, tops) in expressions(amount(300, thorough=20_000)):
        assert known(index)[1] == values, index
        assert known(indices.dot([index], [1]))[1] == values, index
        if indices.within(index, size):
            assert all(map(operator.lt, values, tops)), (index, size)


def test_a_variable_can_be_replaced():
    places = [POINTS.index({**point, "j": (point["i"] + point["k"]) % 4}) for point in POINTS]
    for index, values, _ in expressions(amount(100, thorough=5_000)):
        replaced = Rewrite([(j, (i + k) % 4)]).index(index)
        assert known(replaced)[1] == [values[place] for place in places], index


@given(st.lists(st.sampled_from([1, 2, 3, 8, n, m, 2 * n]), max_size=4))
def test_a_reshape_and_its_reverse_cancel(shape):
    flat = variable("flat", indices.product(shape))
    assert flatten(unflatten(flat, shape), shape) == flat
    counters = tuple(variable(f"i{axis}", size) for axis, size in enumerate(shape))
    assert unflatten(flatten(counters, shape), shape) == counters


def test_a_plan_serves_just_the_sizes_that_answer_its_questions_alike():
    sizes = Sizes()
    rows, shift = sizes.integer("rows", 7), sizes.integer("shift", -2)
    assert sizes.at_most(rows, 8) and not sizes.at_most(rows + shift, 0)
    served = [(a, b) for a in range(10) for b in (-7, 0, 7) if sizes.admit({"rows": a, "shift": b})]
    assert served == [(8, -7)]
