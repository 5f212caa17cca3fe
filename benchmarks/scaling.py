"""Kinds of program that can be made at any size, for `compile_time.py`.

Each takes a size, and gives the source of a function `f`, and the arguments to map it over.
"""

import dataclasses
import random

import numpy as np

XS = np.linspace(0.11, 0.93, 4)
VECTORS = np.random.default_rng(0).random((4, 100))


@dataclasses.dataclass
class Spring:
    stiffness: float
    length: float


def function(*lines, parameters="x"):
    return "\n    ".join([f"import math\nimport numpy as np\ndef f({parameters}):", *lines])


def objects(size):
    energy = "return sum(s.stiffness * (x - s.length) ** 2 for s in springs)"
    springs = [Spring(1.0 + i, i / size) for i in range(size)]
    return function(energy, parameters="x, springs"), XS, springs


def statements(size):
    return function(*["x = x * 0.5 + x.mean() * 0.25"] * size, "return x"), VECTORS


def mixed_statements(size):
    rng = random.Random(0)
    forms = ["x = x * {} + y.mean()", "y = np.abs(x - y) * {}", "x -= {}", "y = np.sqrt(y + {})"]
    lines = [rng.choice(forms).format(rng.uniform(0.1, 0.5)) for _ in range(size)]
    return function("y = x + 1", *lines, "return x + y"), VECTORS


def windows(size):
    import pandas as pd

    average = "return (s * x).rolling(len(s) // 10).mean().sum()"
    return function(average, parameters="x, s"), XS, pd.Series(np.sin(np.arange(size)) + 2)


def returns(size):
    return function(*(f"if x < {k / size}: return x * {k}" for k in range(size)), "return 0.0"), XS


def elifs(size):
    chain = (f"elif x < {k / size}: x *= {k}" for k in range(size))
    return function("if x < 0: x = 0.0", *chain, "return x"), XS


def formulas(size):
    lines = (f"y = math.sin(y + {k}) / 2 + math.exp(-x * y)" for k in range(size))
    return function("y = x", *lines, "return y"), XS


def in_place(size):
    rows = np.arange(400 * size).reshape(4, -1, 10)
    return function("x &= 2", "x //= 2", "x += 3", "return x"), rows


def table(size):
    values = [k / 2 for k in range(size)]
    return function(f"return (np.array({values}) * x).sum()"), XS


def comprehensions(size):
    cells = "[[x * i + j / (x + k) for k in range(16)] for j in range(16)]"
    total = "return sum(sum(map(sum, plane)) for plane in cube)"
    return function(f"cube = [{cells} for i in range({size})]", total), XS


def digits(size):
    """It is refused."""
    change = f"    text, x = {'0123456789abcdefghij'[:size]!r}[x % {size}] + text, x // {size}"
    return function("text = ''", "while x > 0:", change, "return len(text)"), np.arange(4)


# With a title, and the smaller size.
KINDS = {
    objects: ("a loop over a shared list of dataclasses", 100),
    statements: ("array statements, all alike", 8),
    mixed_statements: ("array statements of four forms, in no order", 10),
    windows: ("a rolling mean over a tenth of a series", 5000),
    returns: ("a chain of `if ...: return`", 200),
    elifs: ("a chain of `elif`", 200),
    formulas: ("lines with a sine and an exponential", 30),
    in_place: ("in-place operators on a matrix, by hundreds of elements", 1),
    table: ("a literal table", 1000),
    comprehensions: ("nested comprehensions, by planes of 16 × 16", 1),
    digits: ("a string built in a `while` loop, by its base: refused", 2),
}
