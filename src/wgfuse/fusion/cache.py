"""Keeps compiled kernels, so that a repeated call compiles nothing.

It holds none of the user's objects. A kernel goes when anything that it was compiled for does.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable
from types import MethodType
from typing import NamedTuple

from wgfuse.compiler.inputs import Group, Input, Word, detached
from wgfuse.compiler.pipeline import Compilation, Request, compile_kernel
from wgfuse.compiler.targets import Target
from wgfuse.core.references import Reference, dropped, reference

MAX_SIGNATURES = 256
MAX_VERSIONS = 16  # For one signature: they differ in globals, or in arguments baked in.


class _Signature(NamedTuple):
    """To hash the descriptions of arguments takes much longer than to compare them.

    That is because equal ones are mostly the same object. So only the `outline` is hashed.
    """

    outline: Hashable
    args: tuple[Input, ...]
    kwargs: tuple[tuple[str, Input], ...]

    def __hash__(self) -> int:
        return hash(self.outline)


class _Version(NamedTuple):
    compiled: Compilation
    references: list[Reference]


class _Entry:
    def __init__(self) -> None:
        self.versions: dict[int, _Version] = {}  # The oldest first.
        self.used = next(_clock)


# The garbage collector may remove a version at any time, so loops go over copies.
_entries: dict[_Signature, _Entry] = {}
_clock = itertools.count()


def compiled_for(
    request: Request, target: Target, value_of: Callable[[Word], object]
) -> Compilation:
    args, kwargs = request.args, request.kwargs
    outline = identity_of(request.function), request.options, target, _keys(enumerate(args), kwargs)
    if entry := _entries.get(_Signature(outline, args, kwargs)):
        entry.used = next(_clock)
        for compiled, _ in reversed(entry.versions.copy().values()):
            if compiled.holds(request, value_of):
                return compiled
    _sweep()
    compiled = compile_kernel(request, target, value_of)
    kwargs = tuple((name, detached(given)) for name, given in kwargs)
    signature = _Signature(outline, tuple(map(detached, args)), kwargs)
    versions = _entries.setdefault(signature, _Entry()).versions
    number = next(_clock)
    forget = functools.partial(versions.pop, number)  # Its default will be the dead reference.
    references = [reference(each, forget) for each in compiled.guards.referents()]
    versions[number] = _Version(compiled, references)
    for old in list(versions)[:-MAX_VERSIONS]:
        versions.pop(old, None)
    return compiled


def identity_of(function: object) -> Hashable:
    """The guards see to it that a kernel is not used for another object at the same address."""
    if isinstance(function, MethodType):  # Python makes a new one at each `object.method`.
        return id(function.__func__), id(function.__self__)
    return id(function)


def _keys(*collections: Iterable[tuple[Hashable, Input]]) -> Hashable:
    """The keys of dicts must be hashed, as the user's `==` is sound only if the hashes agree."""
    keys: list[Hashable] = []
    for items in collections:
        for key, item in items:
            if type(item) is Group:
                keys.append(_keys(item.items))
            keys.append(key)
    return tuple(keys)


def clear() -> None:
    for entry in _entries.copy().values():
        entry.versions.clear()
    _entries.clear()


def _sweep() -> None:
    """Removes what is of no more use, and makes room for one more signature."""
    latest_first = sorted(_entries.copy().items(), key=lambda item: -item[1].used)
    kept = 0
    for signature, entry in latest_first:
        for number, version in entry.versions.copy().items():
            if kept + 1 >= MAX_SIGNATURES or any(map(dropped, version.references)):
                entry.versions.pop(number, None)
        if entry.versions:
            kept += 1
        else:
            _entries.pop(signature, None)
