"""The decorators by which the library's modules say what they implement."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import DType
from wgfuse.compiler.frontend.state.context import Context, Library
from wgfuse.compiler.frontend.wording import describe

LIBRARY = Library()

OMITTED = object()  # The default of an argument for which `None` is a value like any other.

F = TypeVar("F", bound=Callable[..., Any])


def _registering(
    table: dict[int, Callable[..., Any]],
    originals: tuple[object, ...],
    method: tuple[type, str] | str | None,
    consumes: bool,
    keeps: bool = False,
) -> Callable[[F], F]:
    def register(function: F) -> F:
        keys = originals or (function,)
        for original in keys:
            table[id(original)] = function
            if consumes:
                LIBRARY.consumers.add(id(original))
            if keeps:
                LIBRARY.keepers.add(id(original))
        if method:
            LIBRARY.methods[(np.ndarray, method) if isinstance(method, str) else method] = keys[0]
        return function

    return register


def handles(
    *originals: object,
    method: tuple[type, str] | str | None = None,
    consumes: bool = False,
    keeps: bool = False,
) -> Callable[[F], F]:
    """The function runs at compile time, on values, wherever an original is called.

    `method` makes it a method too: of arrays, or of the given class. With `consumes`, it may be
    passed an iterator, and must not keep it. With `keeps`, it may be passed a `Choice`. Otherwise
    it is called once for each option.
    """
    return _registering(LIBRARY.handlers, originals, method, consumes, keeps)


def stands_in(
    *originals: object, method: tuple[type, str] | str | None = None, consumes: bool = False
) -> Callable[[F], F]:
    """The function is compiled, like the user's own, wherever an original is called."""
    return _registering(LIBRARY.stand_ins, originals, method, consumes)


def array_property(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        LIBRARY.properties[np.ndarray, name] = function
        return function

    return register


def element_type(cx: Context, dtype: Any) -> DType | None:
    """The type for a `dtype=` argument."""
    if dtype is None:
        return None
    try:
        if not isinstance(dtype, type | str | np.dtype):
            raise TypeError(f"it is {describe(dtype)}.")
        return dtypes.dtype_for(np.dtype(dtype))
    except TypeError as error:
        cx.refuse(f"This dtype is not supported: {error}", "Use `float`, `int` or `bool`.")
