"""All that a generated Numba kernel may use. It is imported only when one is compiled."""

# mypy: allow-untyped-decorators

from typing import Any

import numba
import numpy as np
from numba import boolean, types
from numba import float32 as f32
from numba import int32 as i32
from numba import uint32 as u32
from numba import uint64 as u64
from numba.core import cgutils
from numba.extending import intrinsic

from wgfuse.core.philox import KEY_STEPS, MULTIPLIERS, ROUNDS

__all__ = [
    *("boolean", "f32", "i32", "np", "u32", "wg_as_f32", "wg_as_u32", "wg_below"),
    *("wg_compile", "wg_fault", "wg_fresh", "wg_overflows", "wg_philox", "wg_select", "wg_stack"),
    *("wg_floordiv", "wg_tanh", "wg_as_f64", "wg_as_u64", "wg_wide", "wg_accumulate"),
]

_helper = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


def wg_compile(main: Any) -> Any:
    buffers = types.CPointer(types.CPointer(u32))
    signature = types.int64(buffers, types.int64, types.int64)
    return numba.cfunc(signature, error_model="numpy", cache=True)(main)


def _bitcast(source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return target(source), generate


@intrinsic
def wg_as_f32(_: Any, word: Any) -> Any:
    return _bitcast(u32, f32)


@intrinsic
def wg_as_u32(_: Any, number: Any) -> Any:
    return _bitcast(f32, u32)


@intrinsic
def wg_as_f64(_: Any, word: Any) -> Any:
    return _bitcast(u64, types.float64)


@intrinsic
def wg_as_u64(_: Any, number: Any) -> Any:
    return _bitcast(types.float64, u64)


@intrinsic
def wg_wide(_: Any, words: Any) -> Any:
    return _bitcast(words, types.CPointer(u64))


@intrinsic
def _fetch_add(_: Any, words: Any, index: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "monotonic")

    return u32(words, types.intp, u32), generate


@intrinsic
def wg_select(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """A choice with no branch: Numba's compile time grows quickly with those."""
    type = types.unliteral(yes)
    return type(boolean, type, type), lambda _, builder, __, args: builder.select(*args)


@intrinsic(prefer_literal=True)
def wg_stack(_: Any, example: Any, count: Any) -> Any:
    """An array on the stack. LLVM then knows that it aliases nothing, and may use registers."""
    type = types.unliteral(example)

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(type), size=count.literal_value)

    return types.CPointer(type)(example, count), generate


@intrinsic
def wg_fresh(_: Any, words: Any, index: Any) -> Any:
    """A load that stays inside its loop, because another thread may change the word."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "monotonic", 4)

    return u32(words, types.intp), generate


@_helper
def wg_fault(site: int, thread: int) -> int:
    return thread << 32 | (site + 1)


@_helper
def wg_accumulate(words: Any, index: int, amount: Any, limbs: int) -> None:
    """Adds to one word of a long integer, and carries."""
    at, carry = np.intp(index), u32(amount)
    while carry:
        carry = u32(u32(_fetch_add(words, at, carry) + carry) < carry and (at + 1) % limbs != 0)
        at += 1


@_helper
def wg_overflows(wide: int) -> Any:
    return i32(wide) != wide


@_helper
def wg_floordiv(a: Any, b: Any) -> Any:
    """The quotient that goes with `%`. Numba's own is floor(a / b), so 1 // 0.1 would be 10."""
    rest = np.fmod(a, b)
    quotient = np.rint((a - rest) / b) - f32((rest != 0) & ((a < 0) != (b < 0)))
    return wg_select(b == 0, a / b, quotient)


@_helper
def wg_tanh(value: Any) -> Any:
    """A minimax rational fit. Unlike libm's it vectorises."""
    x = wg_select(value > f32(9), f32(9), wg_select(value < f32(-9), f32(-9), value))
    z = x * x
    top = ((f32(1.3419834e-8) * z + f32(2.0661273e-5)) * z + f32(0.0034989968)) * z
    bottom = ((f32(7.804735e-7) * z + f32(0.00032910396)) * z + f32(0.025890209)) * z
    y = x * ((top + f32(0.13383982)) * z + f32(1)) / ((bottom + f32(0.467173)) * z + f32(1))
    return wg_select((abs(y) > f32(1)) | (abs(x) == f32(9)), np.copysign(f32(1), x), y)


@_helper
def wg_philox(a: Any, b: Any, c: Any, d: Any, k0: Any, k1: Any) -> Any:
    for _ in range(ROUNDS):
        p, q = u64(MULTIPLIERS[0]) * u64(a), u64(MULTIPLIERS[1]) * u64(c)
        a, b, c, d = u32(q >> u64(32) ^ b ^ k0), u32(q), u32(p >> u64(32) ^ d ^ k1), u32(p)
        k0, k1 = u32(k0 + u32(KEY_STEPS[0])), u32(k1 + u32(KEY_STEPS[1]))
    return a, b, c, d


@_helper
def wg_below(high: Any, low: Any, count: Any) -> Any:
    return u32((u64(high) * u64(count) + (u64(low) * u64(count) >> u64(32))) >> u64(32))
