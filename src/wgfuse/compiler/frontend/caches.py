"""Functions under `functools.cache` or `lru_cache`.

A kernel has no cache, so it runs the function on every call. That gives the same answers so long
as the function changes nothing, and nothing changes what it returned.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.values import Identity, Ref, Scope, Storage, Stored, now, parts

CACHED = type(functools.cache(abs))


def call(cx: Context, name: str, run: Callable[[], object]) -> object:
    start, earlier = now(), cx.changed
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
