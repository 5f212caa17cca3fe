"""Attributes and construction: of modules, of NumPy's types, and of the user's own classes."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Sequence
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, TypeGuard

import numpy as np

from wgfuse.compiler.frontend import calls, names
from wgfuse.compiler.frontend.context import Context
from wgfuse.compiler.frontend.host import MISSING
from wgfuse.compiler.frontend.values import (
    Array,
    Compound,
    Method,
    Ref,
    assemble,
    class_of,
    describe,
    is_scalar,
)
from wgfuse.core.random import Random


def get_attribute(cx: Context, owner: object, name: str) -> object:
    if isinstance(owner, ModuleType) or (isinstance(owner, Enum) and name in ("name", "value")):
        value = cx.host.watch((id(owner), name), lambda: getattr(owner, name, MISSING))
    elif isinstance(owner, np.finfo | np.iinfo):
        value = getattr(owner, name, MISSING)
    elif isinstance(owner, type):
        if isinstance(getattr(type(owner), name, None), property):
            cx.refuse(f"`.{name}` is a property of a metaclass, which a kernel cannot follow.")
        value = _bind(_from_class(cx, owner, name), None, owner)
    elif isinstance(owner, tuple) and name in (fields := getattr(owner, "_fields", ())):
        return owner[fields.index(name)]
    elif is_scalar(owner) or isinstance(owner, Compound) or class_of(owner) in (list, dict, tuple):
        return _from_library(cx, owner, name)
    else:
        return _from_instance(cx, owner, name)
    return _found(cx, value, owner, name)


def _found(cx: Context, value: object, owner: object, name: str) -> object:
    if value is MISSING:
        subject = f"`{owner.__name__}`" if isinstance(owner, ModuleType | type) else describe(owner)
        hint = calls.PASS_RANDOM if isinstance(owner, Random) else ""
        cx.refuse(f"There is no attribute `{name}` on {subject}.", hint)
    return names.usable(cx, cx.host.adopt(value), f"`{name}`")


def _from_library(cx: Context, owner: object, name: str) -> object:
    key = (np.ndarray if is_scalar(owner) else class_of(owner), name)
    if key in cx.library.properties:
        return cx.library.properties[key](cx, owner)
    if key not in cx.library.methods or (isinstance(owner, Array) and owner.listed):
        cx.refuse(
            f"`.{name}` is not supported for {describe(owner)}.",
            "Write it out with loops and indexing.",
        )
    return Method(cx.library.methods[key], owner)


def _from_class(cx: Context, cls: type, name: str) -> object:
    spaces = [vars(base) for base in cls.__mro__]
    return cx.host.watch(
        (id(cls), name), lambda: next((space[name] for space in spaces if name in space), MISSING)
    )


def _bind(member: object, instance: object, cls: type) -> object:
    if isinstance(member, staticmethod):
        return member.__func__
    if isinstance(member, classmethod):
        return Method(member.__func__, cls)
    if instance is not None and isinstance(calls.unwrap(member), FunctionType):
        return Method(member, instance)
    return member


def _from_instance(cx: Context, owner: object, name: str) -> object:
    cls = class_of(owner)
    if _overrides(cls, "__getattribute__"):
        cx.refuse(f"`{cls.__name__}` defines `__getattribute__`, which a kernel cannot follow.")
    member = _from_class(cx, cls, name)
    if isinstance(member, property):
        return calls.call(cx, member.fget, [owner], {})
    if isinstance(owner, Ref):
        if name in (contents := cx.contents(owner)):
            return names.usable(cx, contents[name], f"`{name}`")
    elif isinstance(member, MemberDescriptorType) or name in getattr(owner, "__dict__", ()):
        value = cx.host.watch((id(owner), name), lambda: getattr(owner, name, MISSING))
        return _found(cx, value, owner, name)
    elif hasattr(owner, "__dict__"):
        cx.host.watch((id(owner), name, "absent"), lambda: name in vars(owner))
    bound = _bind(member, owner, cls)
    if bound is member and hasattr(member, "__get__"):
        cx.refuse(f"`.{name}` is not supported for {describe(owner)}.", calls.hint_for(cls))
    return _found(cx, bound, owner, name)


def set_attribute(cx: Context, owner: object, name: str, value: object) -> None:
    if not isinstance(owner, Ref) or owner.cls in (list, dict):
        cx.refuse(
            f"`.{name}` cannot be assigned: only an object made inside the function can change.",
            "Create the object inside the function, or return the value.",
        )
    if _overrides(owner.cls, "__setattr__"):
        cx.refuse(f"`{owner.cls.__name__}` is frozen, or defines `__setattr__`.")
    member = _from_class(cx, owner.cls, name)
    if isinstance(member, property):
        calls.call(cx, member.fset, [owner, value], {})
    elif hasattr(member, "__set__") and not isinstance(member, MemberDescriptorType):
        cx.refuse(f"`.{name}` is a descriptor, which a kernel cannot follow.")
    else:
        names.label(cx, value, name)
        cx.replace(owner, {**cx.contents(owner), name: value})


def _overrides(cls: type, method: str) -> bool:
    return isinstance(getattr(cls, method, None), FunctionType)


@functools.lru_cache(maxsize=256)
def overloads_tuple(cls: type) -> bool:
    """Whether a subclass of tuple changes what an operator, a loop or a truth test does."""
    harmless = {"__new__", "__repr__", "__str__", "__getnewargs__", "__replace__", "__call__"}
    special = (name for name in dir(cls) if name.startswith("__") and name not in harmless)
    return any(_overrides(cls, name) for name in special if not name.startswith("__annotate"))


def construct(cx: Context, cls: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and _generated(cls.__new__):
        return assemble(cls, _fields(cx, cls, args, kwargs).values())
    if cls.__new__ is not object.__new__ or _overrides(type(cls), "__call__"):
        calls.unsupported(cx, cls)
    instance = cx.new(cls, {})
    initialiser = _from_class(cx, cls, "__init__")
    if dataclasses.is_dataclass(cls) and _generated(initialiser):
        cx.replace(instance, _dataclass_fields(cx, cls, _fields(cx, cls, args, kwargs)))
        if "__post_init__" in initialiser.__code__.co_names:
            calls.call(cx, get_attribute(cx, instance, "__post_init__"), [], {})
    elif initialiser is not object.__init__:
        calls.call(cx, initialiser, [instance, *args], kwargs)
    elif args or kwargs:
        cx.refuse(f"`{cls.__name__}` takes no arguments.")
    return instance


def _generated(function: object) -> TypeGuard[FunctionType]:
    return isinstance(function, FunctionType) and function.__code__.co_filename == "<string>"


def _fields(cx: Context, cls: Any, args: Sequence[object], kwargs: dict[str, object]) -> Any:
    signature = inspect.signature(cls)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        cx.refuse(f"This call of `{cls.__name__}` is wrong: {error}.")
    if dataclasses.is_dataclass(cls):
        return given
    return {
        name: given[name] if name in given else cx.host.adopt(parameter.default)
        for name, parameter in signature.parameters.items()
    }


def _dataclass_fields(cx: Context, cls: Any, given: dict[str, object]) -> Any:
    contents = {}
    for field in dataclasses.fields(cls):
        if field.name in given:
            contents[field.name] = given.pop(field.name)
        elif field.default_factory is not dataclasses.MISSING:
            contents[field.name] = calls.call(cx, field.default_factory, [], {})
        elif field.default is not dataclasses.MISSING:
            contents[field.name] = cx.host.adopt(field.default)
    frozen = cls.__dataclass_params__.frozen
    if len(cls.__dataclass_fields__) > len(dataclasses.fields(cls)) and hasattr(
        cls, "__post_init__"
    ):
        cx.refuse("A dataclass with `InitVar` or `ClassVar` and `__post_init__` is not supported.")
    if _overrides(cls, "__setattr__") and not frozen:
        cx.refuse(f"`{cls.__name__}` defines `__setattr__`, which a kernel cannot follow.")
    return contents
