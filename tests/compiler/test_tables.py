"""Long lists of like objects are read from tables, with Python's meaning and no more code."""

import copy
import dataclasses
from enum import Enum
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support.oracle import assert_matches_cpython, assert_same, in_cpython
from support.tuned import on_one_thread

import wgfuse

pytestmark = pytest.mark.sampled(4)

XS = [0.1, 0.45, 0.9]


class Side(Enum):
    BUY = 1
    SELL = -1


class Point(NamedTuple):
    x: float
    n: int


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __sub__(self, other):
        return Vector(self.x - other.x, self.y - other.y)

    @property
    def square(self):
        return self.x**2 + self.y**2


class Body:
    __slots__ = ("__dict__", "mass")

    def __init__(self, i):
        self.mass, self.count, self.name = i * 0.5 if i % 3 else i, i * 7 % 11, f"body {i}"
        self.side, self.limit = list(Side)[i % 2], None if i % 4 else i / 3
        self.at, self.weights = Vector(i % 9 * 1.0, i / 7), np.arange(3.0) + i
        self.unlike = (1,) * (i % 3)

    def pull(self, x):
        return self.mass * x / (1 + self.at.square)


def bodies(size):
    return [Body(i) for i in range(size)]


def every_attribute(x, items):
    total, best = 0.0, None
    for body in items:
        total += body.pull(x) * body.side.value + (body.weights * x).sum() + body.count % 3
        if body.limit is not None and body.name.endswith("2"):
            total += body.limit
        if best is None or abs(body.at.y - 9 * x) < abs(best.at.y - 9 * x):
            best = body
    return total, best.count, len(best.name), items[int(x * len(items))].at.y


def pairs(x, items):
    return sum((a.at - b.at).square * x for a in items for b in items if a is not b is not items[3])


def names(x, items):
    return sum(x * a.count for a in items for b in items[5:] if a.name != b.name)


def records(x, items):
    return sum(item["x"] * x + item["point"].n for item in items if item["name"] != "b7")


def by_key(x, items):
    named = sum(value.x * x for key, value in items.items() if key > "k3")
    return named, sum(items[key].n for key in items), max(each.x for each in items.values())


def spaces(size):
    return {f"k{i}": SimpleNamespace(x=i / 3, n=2**40 if i == 5 else i) for i in range(size)}


def tuples(x, items):
    return sum(x * a + n for a, n in items), [p.n for p in reversed(items)][2]


def look_ups(x, items):
    return items[int(x * 60) * 3], items.get(int(x * 77), -1.0), int(x * 50) in items


KINDS = [
    (every_attribute, bodies),
    (pairs, lambda n: tuple(bodies(n))),
    (names, bodies),
    (records, lambda n: [{"x": i / 2, "point": Point(0.5, i), "name": f"b{i}"} for i in range(n)]),
    (by_key, spaces),
    (tuples, lambda n: tuple(Point(i / 4, i) for i in range(n))),
    (look_ups, lambda n: {3 * i: i / 2 for i in range(n)}),
]


def with_global(function, items):
    return lambda x: function(x, items)


@pytest.mark.parametrize(("function", "make"), KINDS, ids=[each.__name__ for each, _ in KINDS])
def test_a_long_collection_gives_pythons_results_with_no_more_code(device, function, make):
    def lines(size):
        items = make(size)
        calls = (function, XS, items), (with_global(function, items), XS)
        return [on_one_thread(*call).kernel.variants[0].source.count("\n") for call in calls]

    items = make(70)
    assert_matches_cpython(function, XS, items, device=device)
    assert_matches_cpython(with_global(function, items), XS, device=device)
    if device == "gpu":  # A longer loop may gain the code to pause.
        assert (np.array(lines(280)) < np.array(lines(70)) + 120).all()


def test_lists_of_any_lengths_are_parts_of_one_table(device):
    graph = [list(range(i % 5, i % 7)) for i in range(300)]
    assert_matches_cpython(lambda x: sum(x * j for row in graph for j in row), XS, device=device)


def test_long_literal_tables_are_copied_by_a_loop(device):
    values = [i * 0.5 if i % 2 else i for i in range(2000)]

    def changed(x):
        array, items = np.array(values), list(values)
        array[int(x * 2000)] = items[int(x * 1000)] = -1.0
        return array.sum(), sum(items)

    assert_matches_cpython(changed, XS, device=device)
    assert on_one_thread(changed, XS).kernel.variants[0].source.count("\n") < 600


def changes_each(x, items):
    for item in items:
        item.x += x
    return sum(item.x for item in items)


def changes_one_meanwhile(x, items):
    total = 0.0
    for item in items:
        items[4].x += x
        total += item.x
    return total


def changes_the_last(x, items):
    for item in items:
        last = item
    last.x = x
    return items[-1].x


def changes_an_array(x, items):
    for item in items:
        last = item.weights
    last[0] = x
    return items[-1].weights[0]


def keeps_the_best(x, items):
    some = [item.inner for item in items]
    best = some[0]
    for item in some:
        best = item if abs(item.x - 20 * x) < abs(best.x - 20 * x) else best
    return sum(item.x for item in some if item is not best)


def needs_the_names(x, items):
    totals = {item.name: item.x * x for item in items}
    for item in items:
        totals[item.name] += len(item.unlike)
    return totals["n7"]


@pytest.mark.parametrize(
    "function",
    [
        changes_each,
        changes_one_meanwhile,
        changes_the_last,
        changes_an_array,
        keeps_the_best,
        needs_the_names,
    ],
)
def test_what_a_table_cannot_do_is_written_out(function):
    items = [
        SimpleNamespace(x=i + 0.5, name=f"n{i}", weights=np.ones(2), unlike=(1,) * (i % 3))
        for i in range(20)
    ]
    for i, item in enumerate(items):
        item.inner = Vector(i, 0.0)
    assert_matches_cpython(function, XS, items, device="cpu")


def test_a_change_to_an_object_in_a_global_list_is_seen():
    items = [Vector(i, 0.5) for i in range(20)]
    total = wgfuse.fuse(lambda x: sum(item.square * x for item in items))
    for change in (
        lambda: None,
        lambda: setattr(items[7], "y", 9.0),
        lambda: items.append(copy.copy(items[7])),
    ):
        change()
        assert_same(total.map(XS, device="cpu"), in_cpython(total, XS))


def first_of(item):
    return item.first


def test_an_attribute_that_is_not_read_stays_out_of_the_kernel():
    items = [SimpleNamespace(first=i / 2, history=np.full(1000, i)) for i in range(300)]
    direct = wgfuse.fuse(lambda x: sum(item.first * x for item in items))
    assert direct._call((XS,), {}, None).compile().constants.size < 1000
    assert_matches_cpython(lambda x: sum(first_of(each) * x for each in items), XS, device="cpu")
