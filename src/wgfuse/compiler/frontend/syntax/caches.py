"""Functions under `functools.cache` or `lru_cache`.

A kernel has no cache, so it runs the function on every call. That gives the same answers so long
as the function changes nothing, and nothing changes what it returned. Plain Python may already have
done that, so a cache that is in use is asked itself wherever the arguments are constants.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import WITHOUT_CACHES
from wgfuse.compiler.frontend.values import Identity, Ref, Scope, Storage, Stored, parts
from wgfuse.compiler.ir import nodes as ir


def call(
    cx: Context,
    function: Any,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    run: Callable[[], object],
) -> object:
    """`run` evaluates the function inside the cache."""
    if _is_constant((*args, *kwargs.values())) and WITHOUT_CACHES not in cx.decisions:

        def ask(cached: Any) -> object:
            try:
                return cached(*args, **kwargs) if cached.cache_info().currsize else MISSING
            except Exception:  # The kernel raises it, if a row gets there.
                return MISSING

        if (held := cx.host.watch(function, ("cached", repr((args, kwargs))), ask)) is not MISSING:
            return cx.host.adopt(held)
    return _evaluate(cx, getattr(function, "__name__", "This function"), run)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, int | float | str | np.generic | Enum | None)


def _evaluate(cx: Context, name: str, run: Callable[[], object]) -> object:
    start, earlier = ir.now(), cx.changed
    cx.changed = set()
    try:
        result = run()
    finally:
        changed, cx.changed = cx.changed, earlier | cx.changed
    if any(each.born < start for each in changed):
        cx.refuse(
            f"`{name}` is cached, and it changes something outside itself or draws random numbers. "
            "Python would do that only on the first call with the same arguments.",
            "Take the cache off it, or keep what it returns in a variable.",
        )
    cx.cached |= {each: name for each in _mutable(cx, result, set()) if each.born > start}
    return result


def _mutable(cx: Context, value: object, seen: set[Identity]) -> Iterator[Identity]:
    inner = parts(value) or ()
    if isinstance(value, Ref | Storage) and not isinstance(value, Scope) and value not in seen:
        seen.add(value)
        yield value
        contents = cx.state.heap.get(value) if isinstance(value, Ref) else None
        if isinstance(contents, Mapping):
            inner = tuple(contents.values())
        elif isinstance(contents, Stored):
            inner = contents.columns
    for each in inner:
        yield from _mutable(cx, each, seen)
