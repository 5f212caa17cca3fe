"""Random float32 arithmetic in a strict kernel gives NumPy's bits, on drivers with fast math."""

import itertools
import random

import numpy as np
import pytest
from support.expressions import function_of
from support.hostile import hostile
from support.packing import PACK, map_each

# No product of a few of these is subnormal, and many of their sums cancel.
VALUES = [0, 1, -1, 0.1, 3, 1e9, -1e9, 1e-3, 3e38, np.inf, np.nan]
ROWS = np.float32(list(itertools.product(VALUES, repeat=3)))
CONSTANTS = ["0", "1", "2", "0.1", "-1e9", "1e9", "3e38", "math.inf"]
FORMS = [
    *("{} + {}", "{} - {}", "{} * {}", "{0} * {1} + {0} * {2}", "{} * (1 - {})", "-{} + {}"),
    *("{} + {} + {} - {}", "abs({}) * {}", "min({}, {})", "np.maximum({}, {})", "{0} - {0}"),
    *("{0} if {0} < {1} else {1}", "{1} if not {0} >= {2} else {0}", "{0} * ({1} == {2})"),
    "{1} if np.isfinite({0}) else {2}",
]


def program(seed):
    """Statements that feed one another, half of them in a loop."""
    rng, names, lines = random.Random(seed), ["a", "b", "c"], []
    for number in range(12):
        others = (rng.choice(names + [f"np.float32({rng.choice(CONSTANTS)})"]) for _ in range(3))
        lines.append(f"v{number} = " + rng.choice(FORMS).format(rng.choice(names[-4:]), *others))
        names.append(f"v{number}")
    body = "; ".join(lines[6:])
    setup = ["a, b, c = x", *lines[:6], f"for _ in range(3): {body}; v0 = v11"]
    return function_of(", ".join(names[3:]), "\n".join(setup))


@pytest.mark.sampled(12)
@pytest.mark.parametrize("first_seed", range(0, 100, PACK))
@pytest.mark.parametrize("driver", ["opengl", "hostile"])
def test_random_arithmetic(driver, first_seed):
    """Neither driver fuses a product, which is the one freedom that a strict kernel leaves."""
    functions = [program(first_seed + i) for i in range(PACK)]
    results = map_each(functions, ROWS, hostile() if driver == "hostile" else driver, "float32")
    for seed, (function, found) in enumerate(zip(functions, results, strict=True), first_seed):
        with np.errstate(all="ignore"):
            right = np.float32([function(row) for row in ROWS])
        np.testing.assert_array_equal(np.transpose(found), right, f"seed {seed}")
