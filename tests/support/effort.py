"""How much of the suite a run takes.

CI sets `THOROUGH=1`, and runs everything. Without it, a run takes a quick subset, in which every
feature still has some test. A test must do nothing in the quick run that the thorough run leaves
out, so the only ways to make it quicker are those that take less of the same:

- `@pytest.mark.thorough` leaves a test to the thorough run, and `rarely` does that for one case.
- `@pytest.mark.sampled(n)` gives the quick run one in `n` of a test's cases, and at least one.
- `examples` gives it fewer of Hypothesis's examples, and `amount` fewer of anything else.
"""

import hashlib
import math
import os
from collections import defaultdict

import pytest
from hypothesis import settings

THOROUGH = os.environ.get("THOROUGH", "0") not in ("", "0")


def amount(quick, thorough):
    return thorough if THOROUGH else quick


def examples(quick, thorough):
    return settings(max_examples=amount(quick, thorough))


def rarely(*values):
    """A case for `parametrize` that only a thorough run takes."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def quick_subset(items):
    """Of the tests that pytest has collected. Every run, and every worker, picks the same ones."""
    functions = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("thorough"):
            functions[item.nodeid.partition("[")[0]].append(item)
    kept = set()
    for cases in functions.values():
        marker = cases[0].get_closest_marker("sampled")
        cases.sort(key=lambda item: hashlib.sha256(item.name.encode()).digest())
        kept.update(cases[: math.ceil(len(cases) / (marker.args[0] if marker else 1))])
    return kept
