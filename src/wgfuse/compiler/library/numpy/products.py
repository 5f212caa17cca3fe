"""Products of vectors and matrices, and polynomials."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.memory.arrays import Indices
from wgfuse.compiler.frontend.numbers import arithmetic, inequalities, scalars
from wgfuse.compiler.frontend.operations import coercion, folds
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import Int, Scalar, same
from wgfuse.compiler.library.math.ufuncs import deliver
from wgfuse.compiler.library.numpy.shapes import padded_shape
from wgfuse.compiler.library.primitives import (
    as_array,
    as_table,
    at,
    each,
    expect,
    flat,
    generate,
    strong,
    zero_for,
)
from wgfuse.compiler.library.registry import handles, stands_in


@handles(np.matmul)
def _matmul(cx: Context, a: object, b: object, /, out: object = None) -> object:
    return deliver(cx, folds.matmul(cx, a, b), out)


@stands_in(np.dot, method="dot")
def _dot(a: Any, b: Any, out: Any = None) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return np.multiply(strong(a), strong(b), out)
    expect(
        np.ndim(a) <= 2 and np.ndim(b) <= 2,
        "`np.dot` of {} and {} is not supported.",
        "Use `np.einsum`.",
        a,
        b,
    )
    return np.matmul(a, b, out)


@stands_in(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    return np.dot(a, np.transpose(b) if np.ndim(a) else b)


@stands_in(np.vdot)
def _vdot(a: Any, b: Any, /) -> Any:
    return flat(a) @ flat(b)


@stands_in(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    result = arrays[0]
    for factor in arrays[1:]:
        result = np.dot(result, factor)
    return result


@stands_in(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)[None, :]


@stands_in(np.cross)
def _cross(a: Any, b: Any) -> Any:
    p, q = as_array(a), as_array(b)
    sizes = (*p.shape[-1:], *q.shape[-1:])
    expect(
        sizes == (3, 3) or sizes == (2, 2),
        "`np.cross` needs two vectors of 3, or two of 2, and got {} and {}.",
        "",
        p,
        q,
    )

    def minor(i: int, j: int) -> Any:
        return p[..., i] * q[..., j] - p[..., j] * q[..., i]

    return np.stack((minor(1, 2), minor(2, 0), minor(0, 1)), -1) if sizes[0] == 3 else minor(0, 1)


@stands_in(np.kron)
def _kron(a: Any, b: Any) -> Any:
    p, q = padded_shape(a, np.ndim(b)), padded_shape(b, np.ndim(a))
    axes = tuple(range(p.ndim))

    def element(*i: int) -> Any:
        outer = at(p, *[i[k] // q.shape[k] for k in axes])
        return outer * at(q, *[i[k] % q.shape[k] for k in axes])

    return generate(tuple([p.shape[k] * q.shape[k] for k in axes]), element) if axes else element()


@handles(np.einsum)
def _einsum(cx: Context, subscripts: object, *operands: object, optimize: object = False) -> object:
    text = subscripts.replace(" ", "") if isinstance(subscripts, str) else "?"
    left, arrow, output = text.partition("->")
    inputs, counts = left.split(","), Counter(left.replace(",", ""))
    if not all(letter.isalpha() for letter in (*counts, *output)):
        cx.refuse("`np.einsum` needs a string with a letter for each axis.", "Write out any `...`.")
    if not arrow:
        output = "".join(sorted(letter for letter in counts if counts[letter] == 1))
    factors = [coercion.as_array(cx, operand) for operand in operands]
    fits = list(map(len, inputs)) == [len(factor.shape) for factor in factors]
    valid = fits and len(set(output) & set(counts)) == len(output)
    expect(cx, valid, "The subscripts of `np.einsum` do not match its operands.")
    lengths: dict[str, Int] = {}
    for letters, factor in zip(inputs, factors, strict=True):
        for letter, length in zip(letters, factor.shape, strict=True):
            if not same(lengths.setdefault(letter, length), length):
                equal = inequalities.compare(cx, "eq", lengths[letter], length)
                expect(cx, equal, f"The axes named `{letter}` differ in length.")
    summed = [letter for letter in lengths if letter not in output]
    type = dtypes.common(factor.storage.type for factor in factors)

    def entry(outer: Indices) -> Scalar:
        def term(inner: Indices) -> Scalar:
            place = dict(zip([*output, *summed], outer + inner, strict=True))
            product = scalars.cast(cx, 1, type)
            for letters, factor in zip(inputs, factors, strict=True):
                element = arrays.load(cx, factor, [place[letter] for letter in letters])
                product = arithmetic.binary(cx, "mul", product, element)
            return product

        return folds.total(cx, [lengths[letter] for letter in summed], type, term)

    if not output:
        return entry(())
    result = arrays.generate(cx, [lengths[letter] for letter in output], entry)
    if len(factors) == 1 and not summed:
        return arrays.in_place_of_view(cx, result, factors[0])
    return result


@stands_in(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    coefficients = as_table(p)
    expect(coefficients.ndim == 1, "The coefficients must be a vector, not {}.", "", coefficients)

    def value(x: Any) -> Any:
        result = zero_for(coefficients, x)
        for coefficient in coefficients:
            result = result * x + coefficient
        return result

    return each(value, x)
