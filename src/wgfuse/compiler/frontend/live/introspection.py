"""Questions about live functions, classes and objects that need nothing from the evaluator."""

from __future__ import annotations

import dataclasses
import functools
import sys
from types import (
    FunctionType,
    MemberDescriptorType,
    SimpleNamespace,
)
from typing import Any, TypeGuard

CACHED = type(functools.cache(abs))

# These packages' functions are never compiled from source: an error deep inside would help nobody.
_FOREIGN = sys.stdlib_module_names | {"jax", "numpy", "pandas", "scipy", "torch"}


def module_of(function: object) -> str:
    if isinstance(function, FunctionType):
        return function.__module__ or "__main__"
    owner = getattr(function, "__self__", None)
    return getattr(function, "__module__", None) or type(owner or function).__module__


def is_foreign(function: object) -> bool:
    """Whether it belongs to a package whose functions are never compiled from their source."""
    return module_of(function).partition(".")[0] in _FOREIGN


def unwrap(function: Any) -> object:
    """The plain function inside one that is fused, cached, or compiled by Numba."""
    cls = type(function)
    if is_fused(function) or cls is CACHED:
        return unwrap(function.__wrapped__)
    return function.py_func if cls.__name__ == "CPUDispatcher" else function


def is_fused(function: object) -> bool:
    return hasattr(type(function), "_wgfuse_fused")


def generated(function: object) -> TypeGuard[FunctionType]:
    """Whether `dataclass` or `namedtuple` wrote it.

    Code from `python -c` has the same file name, but is not renamed once it has been compiled.
    """
    if not isinstance(function, FunctionType):
        return False
    code = function.__code__
    return code.co_filename == "<string>" and code.co_qualname != function.__qualname__


def attribute_names(value: object) -> tuple[str, ...] | None:
    """The names of the attributes that a plain object holds itself, or None for anything else."""
    cls: Any = type(value)
    plain = cls is SimpleNamespace or (
        cls.__new__ is object.__new__
        and not isinstance(value, type)
        and not hasattr(cls, "_wgfuse_fused")
        and (hasattr(value, "__dict__") or dataclasses.is_dataclass(cls))
    )
    if not plain:
        return None
    slots = (
        name
        for base in cls.__mro__[:-1]
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    )
    return *getattr(value, "__dict__", ()), *(name for name in slots if hasattr(value, name))
