"""Random formulas, on every driver. A product may be fused into a sum, and nothing else changes."""

import itertools
import random

import numpy as np
import pytest
from support.expressions import function_of

import wgfuse
from wgfuse.runtime.selection import select

pytestmark = pytest.mark.numeric

FORMULAS = 16  # In a kernel. Each has its own copy of the numbers, so they share nothing.
WIDER = {np.float32: np.float64, np.float64: np.longdouble}


def formula(rng, depth=3):
    """A leaf, or an operator and its operands. Repeats are common, as they tempt a driver."""
    made = ["a", "b", "c"]

    def grown(depth):
        if depth == 0 or rng.random() < 0.15:
            return rng.choice(made if rng.random() < 0.8 else ["0.0", "1.0", "2.0", "0.25", "1e9"])
        operator = rng.choice("+++---***<")
        made.append((operator, grown(depth - 1), grown(rng.randrange(depth))))
        return (operator, *rng.sample(made[-1][1:], 2))

    return rng.choice("+-*"), grown(depth - 1), grown(depth - 1)


def text(node, copy):
    if isinstance(node, str):
        return f"x[{3 * copy + 'abc'.index(node)}]" if node in "abc" else f"real({node})"
    operator, a, b = node[0], text(node[1], copy), text(node[2], copy)
    return f"real({a} < {b})" if operator == "<" else f"({a} {operator} {b})"


def allowed(node, rows):
    """Its values for each choice of the products to fuse."""
    real, wide = rows.dtype.type, WIDER[rows.dtype.type]
    if isinstance(node, str):
        return [rows[:, "abc".index(node)] if node in "abc" else np.full(len(rows), node, real)]
    operate = {"+": np.add, "-": np.subtract, "*": np.multiply, "<": np.less}[node[0]]
    left, right = allowed(node[1], rows), allowed(node[2], rows)
    found = [operate(a, b) for a in left for b in right]
    if node[0] in "+-":
        found += [operate(a, b) for a in products(node[1], rows, wide) for b in right]
        found += [operate(a, b) for a in left for b in products(node[2], rows, wide)]
    return list({each.astype(real).tobytes(): each.astype(real) for each in found}.values())


def products(node, rows, wide):
    if node[0] != "*":
        return []
    return [a.astype(wide) * b for a in allowed(node[1], rows) for b in allowed(node[2], rows)]


def may_be_regrouped(node):
    """The manual leaves a plain kernel's driver a product of products, and a sum of them."""
    if isinstance(node, str):
        return False
    if node[0] in "+-" and node[1][0] == node[2][0] == "*":
        return True
    for inner in node[1:]:
        sums = node[0] in "+-" and inner[0] in "+-"
        if node[0] == inner[0] == "*" or (sums and "*" in (inner[1][0], inner[2][0])):
            return True
    return any(map(may_be_regrouped, node[1:]))


def wrong_formulas(seed, real, device):
    # Products of these are exact in the wider type, and none is subnormal.
    values = [0, 1, -1, 0.1, 3, 2**30, -(2**30), 1.5 * 2**60, np.inf, np.nan]
    rows = np.float32(list(itertools.product(values, repeat=3))).astype(real)
    rng = random.Random(seed)
    drawn = (formula(rng) for _ in itertools.count())
    tuning = select(device).tuning(len(rows))
    kept = drawn if tuning.strict else itertools.filterfalse(may_be_regrouped, drawn)
    formulas = list(itertools.islice(kept, FORMULAS))
    source = ", ".join(text(each, copy) for copy, each in enumerate(formulas))
    function = function_of(source.replace("real", f"np.{real.__name__}"))
    results = wgfuse.fuse(function, dtype=real).map(np.tile(rows, FORMULAS), device=device)
    for each, found in zip(formulas, results, strict=True):
        with np.errstate(all="ignore"):
            right = np.array(allowed(each, rows))
            close = np.isclose(found, right, 8 * np.finfo(real).eps, 0, equal_nan=True)
        if len(wrong := np.flatnonzero(~close.any(axis=0))):
            at = wrong[0]
            yield f"{text(each, 0)} of {rows[at]} is {found[at]}, not {right[0, at]}"


@pytest.mark.sampled(36)
@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("real", WIDER)
@pytest.mark.large_in_float64
def test_formulas(real, seed, device):
    assert list(wrong_formulas(seed, real, device)) == []
