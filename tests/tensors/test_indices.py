"""The algebra of indices, against Python's integers at every point."""

import itertools
import operator

from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples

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


def known(index):
    return index, [evaluate(index, point) for point in POINTS]


def combine(symbolic, plain):
    return lambda a, b: (symbolic(a[0], b[0]), list(map(plain, a[1], b[1])))


def clamped_difference(a, b, size):
    values = [min(max(x - y, 0), top - 1) for x, y, top in zip(a[1], b[1], size[1], strict=True)]
    return clamp(a[0] - b[0], size[0]), values


positive = st.sampled_from([1, 2, 3, 4, 8, 12, n, m, 2 * m, 4 * n, n * m, n + 1]).map(known)
expressions = st.recursive(
    st.sampled_from([i, j, k, 3 - j, n - 1 - i, 0, 1, 5, n]).map(known),
    lambda inner: st.one_of(
        st.builds(combine(operator.add, operator.add), inner, inner),
        *(
            st.builds(combine(op, op), inner, positive)
            for op in (operator.mul, operator.floordiv, operator.mod)
        ),
        st.builds(clamped_difference, inner, inner, positive),
    ),
    max_leaves=8,
)


@examples(300, 20_000)
@given(expressions, positive)
def test_simplifying_keeps_each_value_and_a_proved_bound_holds(expression, size):
    index, values = expression
    assert known(index)[1] == values
    assert known(indices.dot([index], [1]))[1] == values
    if indices.within(index, size[0]):
        assert all(map(operator.lt, values, size[1]))


@examples(100, 5_000)
@given(expressions)
def test_a_variable_can_be_replaced(expression):
    index = Rewrite([(j, (i + k) % 4)]).index(expression[0])
    for point in POINTS:
        moved = {**point, "j": (point["i"] + point["k"]) % 4}
        assert evaluate(index, point) == evaluate(expression[0], moved)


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
