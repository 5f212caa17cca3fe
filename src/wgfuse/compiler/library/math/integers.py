"""Counting and number theory. A result that needs more than 64 bits raises `OverflowError`."""

from __future__ import annotations

import ast
import contextlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import operators
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Int, specialisations_of
from wgfuse.compiler.library.math.ufuncs import computes
from wgfuse.compiler.library.primitives import (
    cast_like,
    expect,
    halvings,
    kind,
    primitive,
    whole_part,
    zero_for,
)
from wgfuse.compiler.library.registry import F, handles
from wgfuse.core.precision import all_floats_are_single


def _counts(original: Callable[..., int]) -> Callable[[F], F]:
    """Registers a function whose result soon outgrows 64 bits, and mostly goes on into a float.

    CPython works it out wherever the arguments can be made constants, if need be by unrolling a
    loop. So `x**k / math.factorial(k)` holds for any k of a short loop.
    """

    def register(function: F) -> F:
        @handles(original)
        def handler(cx: Context, *args: object) -> object:
            role = f"An argument of `math.{original.__name__}`"
            numbers = [scalars.integer(cx, arg, role) for arg in args if arg is not None]
            cx.retry_with(specialisations_of(*numbers))
            if scalars.known(*numbers):
                with contextlib.suppress(TypeError, ValueError, OverflowError):
                    return original(*numbers)
            return cx.call(function, numbers, {})

        return function

    return register


@_counts(math.factorial)
def factorial(n: int) -> int:
    if n < 0:
        raise ValueError("factorial() not defined for negative values")
    return perm(n, n)


def _check_choice(n: int, k: int) -> None:
    if n < 0:
        raise ValueError("n must be a non-negative integer")
    if k < 0:
        raise ValueError("k must be a non-negative integer")


@_counts(math.perm)
def perm(n: int, k: int | None = None) -> int:
    if k is None:
        return factorial(n)
    _check_choice(n, k)
    result = int(k <= n)
    for i in range(k * result):
        result *= n - i
    return result


@_counts(math.comb)
def comb(n: int, k: int) -> int:
    _check_choice(n, k)
    result = int(k <= n)
    for i in range(np.minimum(k, n - k)):
        common = _gcd(result, i + 1)  # Dividing first keeps each step within the result.
        result = (result // common) * ((n - i) // ((i + 1) // common))
    return result


def _gcd(a: Any, b: Any) -> Any:
    """The signs stay until the end, as the lowest integer of a type has no absolute value."""
    while b:
        a, b = b, a % b
    return abs(a)


def _lcm(a: Any, b: Any) -> Any:
    common = _gcd(a, b)
    return abs(a // common) * abs(b) if common else common


def _define_ufunc(original: np.ufunc, function: Callable[[Any, Any], Any]) -> None:
    @computes(original, floats=False)
    def on_integers(x: Any, y: Any) -> Any:
        zero = zero_for(x, y)
        expect(kind(zero) in ("i", "u"), "These must be integers of one type.", "Use `int(...)`.")
        return function(cast_like(x, zero), cast_like(y, zero))


def _define_plain(original: Callable[..., int], function: object, start: int) -> None:
    @handles(original)
    def handler(cx: Context, *integers: object) -> object:
        role = f"An argument of `math.{original.__name__}`"
        numbers = [scalars.integer(cx, n, role) for n in integers]
        if scalars.known(*numbers):
            return original(*numbers)
        result: object = start
        for n in numbers:
            result = cx.call(function, [n, result], {})
        return result


_define_ufunc(np.gcd, _gcd)
_define_ufunc(np.lcm, _lcm)
_define_plain(math.gcd, _gcd, 0)
_define_plain(math.lcm, _lcm, 1)


@primitive
def _largest_root(cx: Context, n: Int) -> int:
    """The largest number whose square fits the bits that hold `n`."""
    return math.isqrt(2 ** (63 if scalars.is_wide(n) else 31) - 1)


@computes(math.isqrt, floats=False)
def _isqrt(value: Any) -> Any:
    n = operator.index(value)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = whole_part(math.sqrt(n) + 0.5)
    if all_floats_are_single() and halvings(n) > 31 and root:
        root = (root + n // root) >> 1  # Newton's step makes up for the 24 bits of the guess.
    root = min(root, _largest_root(n))
    return root - int(root * root > n)


@handles(pow)
def _pow(cx: Context, base: object, exp: object, mod: object = None) -> object:
    if mod is None:
        return operators.apply(cx, ast.Pow(), base, exp)
    numbers: Any = [scalars.integer(cx, n, "With a modulus, an argument") for n in (base, exp, mod)]
    if scalars.known(*numbers):
        with contextlib.suppress(ValueError):
            return pow(*numbers)
    return cx.call(_modular_power, numbers, {})


def _modular_power(base: int, exponent: int, modulus: int) -> int:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(modulus)
    factor = _modular_inverse(base % size, size) if exponent < 0 else base % size
    result, bits = 1 % size, abs(exponent)
    for _ in range(halvings(bits)):
        if not bits:
            break
        if bits & 1:
            result = _modular_product(result, factor, size)
        factor, bits = _modular_product(factor, factor, size), bits >> 1
    return result % modulus


def _modular_product(a: int, b: int, modulus: int) -> int:
    if modulus <= _largest_root(a):
        return a * b % modulus
    result = 0
    # By doubling. Taking the modulus off first keeps each sum from overflowing.
    for _ in range(halvings(modulus)):
        result = (result - modulus + a * (b & 1)) % modulus
        a, b = (a - modulus + a) % modulus, b >> 1
    return result


def _modular_inverse(a: int, modulus: int) -> int:
    """Euclid's algorithm, extended."""
    b, x, y = modulus, 1, 0
    while b:
        a, b, x, y = b, a % b, y, x - a // b * y
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return x % modulus
