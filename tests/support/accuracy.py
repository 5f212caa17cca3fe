"""Functions of floats as kernels, against mpmath, in units in the last place (ulp)."""

import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Sequence

import mpmath
import numpy as np
import scipy
from scipy import special, stats

import wgfuse
from support.effort import amount
from support.expressions import function_of

COUNT = amount(150, thorough=3000)  # Samples from each range.
BITS = 200  # The terms of a log-likelihood cancel by up to 50 bits.
NAMES = "x", "y", "z"

_SIZES = [0.0, 1e-300, 0.5, 1.0, 2.0, 2.5, 3.0, 800.0, 2.0**53 - 1, 1e300, math.inf]
SPECIAL = [*_SIZES, *(-size for size in _SIZES), math.nan]
_MODULES = {"np": np, "math": math, "scipy": scipy, "special": special, "stats": stats}


class Samples:
    """Seeded ranges of floats."""

    def __init__(self, name):
        self.random = np.random.default_rng(zlib.crc32(name.encode()))

    def between(self, low, high):
        return self.random.uniform(low, high, COUNT)

    def whole(self, low, high):
        return np.floor(self.between(low, high))

    def sizes(self, low=-1074, high=1024):
        """From 2**low to 2**high, evenly in the logarithm. By default, every positive float."""
        return np.exp2(self.between(low, high))

    def signed(self, low=-1074, high=1024):
        return self.sizes(low, high) * self.random.choice([-1, 1], COUNT)

    def near(self, *points):
        """On both sides of each point, from a quarter of its size down to its last place."""
        return self.random.choice(points, COUNT) * (1 + self.signed(-53, -2))


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A range is an array of `x`, or a tuple with an array for each of `x`, `y` and `z`."""

    expressions: str  # Ways to write one function, with semicolons between them.
    bound: float  # In ulp.
    truth: Callable
    ranges: Callable[[Samples], list]
    exact: Sequence = ()  # Ranges in which the result must be the truth, correctly rounded.
    special: Sequence = tuple(SPECIAL)  # Each argument takes each of these.
    unit: Callable = math.ulp  # What the bound counts, given the truth.
    libm_bound: float = 0  # Where the CPU calls the C library, and that is less accurate.

    @property
    def forms(self):
        return self.expressions.split("; ")

    @functools.cached_property
    def parts(self):
        """The rows of arguments for each kind of test."""
        with np.errstate(all="ignore"):
            samples = _rows(self.ranges(Samples(self.expressions)))
        grid = np.array(list(itertools.product(self.special, repeat=samples.shape[1])), float)
        exact = _rows(self.exact) if self.exact else samples[:0]
        return {"samples": samples, "exact": exact, "special": grid}

    @functools.cached_property
    def truths(self):
        with mpmath.workprec(BITS):
            return {
                part: [self.truth(*map(mpmath.mpf, row)) for row in self.parts[part].tolist()]
                for part in ("samples", "exact")
            }

    @functools.cached_property
    def rounded_truths(self):
        """For the samples: the nearest floats, their units, and how many units more are true.

        With those, the errors of every form on every device need no more of mpmath's arithmetic.
        """

        def split(truth):
            if not math.isfinite(nearest := float(truth)):
                return nearest, 1.0, 0.0
            unit = self.unit(nearest)
            return nearest, unit, float((mpmath.mpf(truth) - nearest) / unit)

        with mpmath.workprec(BITS):
            return np.array(list(map(split, self.truths["samples"]))).T

    @np.errstate(all="ignore")
    def errors(self, actual):
        """On the samples. Where either number is not finite, the error is zero or infinite."""
        nearest, unit, rest = self.rounded_truths
        finite = np.isfinite(nearest) & np.isfinite(actual)
        otherwise = np.where(actual == nearest, 0, np.inf)
        return np.where(finite, abs((actual - nearest) / unit - rest), otherwise)


def _rows(ranges):
    return np.concatenate(
        [np.column_stack(np.broadcast_arrays(*_columns(each))) for each in ranges], dtype=float
    )


def _columns(given):
    return given if isinstance(given, tuple) else (given,)


def in_cpython(form, rows):
    """The value of an expression for each row, or None where it raises."""
    code = compile(form, "<form>", "eval")

    def value(row):
        try:
            return float(eval(code, _MODULES, dict(zip(NAMES, row, strict=False))))
        except (ArithmeticError, ValueError):
            return None

    with np.errstate(all="ignore"):
        return [value(row) for row in rows]


@functools.cache
def _kernel(case):
    """One function for all the forms, and its rows.

    A form from `math` has a column of its own, which says whether CPython returns from it.
    """
    rows = np.concatenate(list(case.parts.values()))
    columns, forms = list(rows.T), []
    setup = "\n".join(f"{NAMES[i]} = row[{i}]" for i in range(len(columns)))
    for form in case.forms:
        if form.startswith("math."):
            columns.append([value is not None for value in in_cpython(form, rows)])
            form = f"{form} if row[{len(columns) - 1}] else math.nan"
        forms.append(form)
    function = function_of(f"{', '.join(forms)},", setup, "row")
    return wgfuse.fuse(function), np.column_stack(columns)


def results(case, device):
    """What a kernel gives: by form, and then by part."""
    fused, rows = _kernel(case)
    ends = np.cumsum([len(part) for part in case.parts.values()])
    return {
        form: dict(zip(case.parts, np.split(output, ends[:-1]), strict=True))
        for form, output in zip(case.forms, fused.map(rows, device=device), strict=True)
    }


def worst_error(case, form, actual):
    """The greatest error on the samples, and its arguments. `math` may only refuse to overflow."""
    errors = case.errors(actual)
    if form.startswith("math."):
        errors[np.isinf(case.rounded_truths[0])] = 0
    worst = np.argmax(errors)
    return errors[worst], tuple(case.parts["samples"][worst].tolist())
