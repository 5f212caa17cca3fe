"""Attributes and construction: of modules, of NumPy's types, and of the user's own classes."""

from __future__ import annotations

import collections
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Sequence
from enum import Enum
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.live import hints, introspection
from wgfuse.compiler.frontend.live.host import MISSING, may_change
from wgfuse.compiler.frontend.operations import indexing
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.state.decisions import WITHOUT_CACHES
from wgfuse.compiler.frontend.values import (
    Array,
    BoundMethod,
    Choice,
    Compound,
    Record,
    Ref,
    Slice,
    Super,
    assemble,
    class_of,
    is_atom,
    is_numpy,
    is_scalar,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.intrinsics import Surrogate

_PLAINLY = "Use plain attributes, methods and properties."
_BUILT_IN = (list, dict, tuple, str)
_FIELD_GETTER = type(vars(collections.namedtuple("Example", "field"))["field"])
_USE_THE_FACTORY = vars(dataclasses)["_HAS_DEFAULT_FACTORY"]


def get_attribute(cx: Context, owner: object, name: str) -> object:
    if isinstance(owner, Choice):
        return choices.over(cx, lambda option: get_attribute(cx, option, name), owner)
    if owner is None:
        cx.fault(AttributeError, f"`.{name}` needs an object, and got None")
    if isinstance(owner, Super):
        return _from_base(cx, owner, name)
    if isinstance(owner, Slice) and name in ("start", "stop", "step"):
        return getattr(owner, name)
    if isinstance(owner, Record):
        return _from_record(cx, owner, name)
    if isinstance(owner, ModuleType) or (isinstance(owner, Enum) and name in ("name", "value")):
        value = protocols.live_attribute(cx, owner, name)
    elif isinstance(owner, np.finfo | np.iinfo | np.dtype):
        value = getattr(owner, name, MISSING)
    elif isinstance(owner, type):
        if isinstance(getattr(type(owner), name, None), property):
            cx.refuse(
                f"`.{name}` is a property of a metaclass, which a kernel cannot follow.", _PLAINLY
            )
        value = _bind(protocols.from_class(cx, owner, name), None, owner)
    elif isinstance(owner, tuple) and (index := _field_index(cx, type(owner), name)) is not None:
        return owner[index]
    elif (
        isinstance(owner, tuple) and (tuple, name) in cx.library.methods and _inherits(owner, name)
    ):
        return BoundMethod(cx.library.methods[tuple, name], owner)
    elif is_atom(owner) and (type(owner), name) in cx.library.methods:
        return BoundMethod(cx.library.methods[type(owner), name], owner)
    elif isinstance(owner, Enum):
        return _from_instance(cx, owner, name)
    elif is_scalar(owner) or isinstance(owner, Compound) or class_of(owner) in _BUILT_IN:
        return _from_library(cx, owner, name)
    else:
        return _from_instance(cx, owner, name)
    return _found(cx, value, owner, name)


def _field_index(cx: Context, cls: type, name: str) -> int | None:
    """The position of a named tuple's field, unless a subclass or an assignment replaced it."""
    if name not in getattr(cls, "_fields", ()):
        return None
    member: Any = protocols.from_class(cx, cls, name)
    return member.__reduce__()[1][0] if type(member) is _FIELD_GETTER else None


def is_subclass(cx: Context, cls: type, other: type) -> bool:
    """An abstract base class can gain subclasses at any time."""
    if type(other) is type or not may_change(cls):
        return issubclass(cls, other)
    held = weakref.ref(cls)

    def read(live: type) -> bool | None:
        return None if (asked := held()) is None else issubclass(asked, live)

    if answer := bool(cx.host.guard(other, ("subclass", id(cls)), read)):
        cx.host.note(other, ("subclass", cls.__name__), answer)
    return answer


def _inherits(owner: tuple[object, ...], name: str) -> bool:
    """Whether a tuple has this method from Python, and not from the user's class."""
    method = getattr(type(owner), name, None)
    return method is not None and (not isinstance(method, FunctionType) or _is_namedtuples(method))


def _is_namedtuples(method: FunctionType) -> bool:
    return method.__globals__.get("__name__") == "collections"


@functools.cache
def _field_names(surrogate: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(surrogate))


def _from_record(cx: Context, owner: Record, name: str) -> object:
    if name in (fields := _field_names(owner.cls)):
        return names.usable(cx, owner.fields[fields.index(name)], f"`{name}`")
    return _from_instance(cx, owner, name)


def _from_base(cx: Context, owner: Super, name: str) -> object:
    receiver = owner.receiver
    cls = receiver if isinstance(receiver, type) else class_of(receiver)
    member = protocols.from_class(cx, cls, name, after=owner.cls)
    if isinstance(member, property):
        return cx.call(member.fget, [receiver], {})
    if member is object.__init__:
        return _nothing
    return _found(cx, _bind(member, None if receiver is cls else receiver, cls), receiver, name)


def _nothing() -> None:
    pass


def _found(cx: Context, value: object, owner: object, name: str) -> object:
    if value is MISSING:
        subject = f"`{owner.__name__}`" if isinstance(owner, ModuleType | type) else describe(owner)
        if isinstance(owner, Record):
            cx.give_up(f"`.{name}` is not supported for {subject}.", owner.cls.hint)
        own = cx.contents(owner) if isinstance(owner, Ref) else getattr(owner, "__dict__", ())
        hint = hints.for_attribute(owner, name, own)
        cx.refuse(f"There is no attribute `{name}` on {subject}.", hint)
    return names.usable(cx, cx.host.adopt(value), f"`{name}`")


def _from_library(cx: Context, owner: object, name: str) -> object:
    key = (np.ndarray if is_scalar(owner) else class_of(owner), name)
    if isinstance(owner, Array) and owner.listed and name in ("copy", "count", "index"):
        return BoundMethod(cx.library.methods[key], owner)
    plain = is_scalar(owner) and is_numpy(owner) is False and not cx.frames[-1].internal
    if plain and hasattr(np.float64, name) and not hasattr(class_of(owner), name):
        cx.refuse(
            f"`.{name}` belongs to NumPy's numbers, and this is Python's own "
            f"{class_of(owner).__name__}.",
            "Use a function in its place, or convert the number, as in `np.float64(x)`.",
        )
    if isinstance(owner, Array) and owner.listed and hasattr(list, name):
        cx.refuse(
            f"`.{name}` is not supported for a list inside a long list.",
            "Copy the inner list with `list(...)`, and change that.",
        )
    if key in cx.library.properties:
        return cx.library.properties[key](cx, owner)
    if (
        key not in cx.library.methods
        or isinstance(owner, tuple)
        or (isinstance(owner, Array) and owner.listed)
    ):
        slip = "" if hasattr(key[0], name) else hints.nearest(name, dir(key[0]))
        if key[0] in (list, tuple) and hasattr(np.ndarray, name) and not hasattr(key[0], name):
            slip = "Convert it with `np.array(...)`, or pass the batch as an array."
        cx.refuse(
            f"`.{name}` is not supported for {describe(owner)}.",
            slip or "Write it out with loops and indexing.",
        )
    return BoundMethod(cx.library.methods[key], owner)


def _bind(member: object, instance: object, cls: type) -> object:
    if isinstance(member, staticmethod):
        return member.__func__
    if isinstance(member, classmethod):
        return BoundMethod(member.__func__, cls)
    if instance is not None and isinstance(introspection.unwrap(member), FunctionType):
        return BoundMethod(member, instance)
    return member


def _from_instance(cx: Context, owner: object, name: str) -> object:
    cls = class_of(owner)
    if _overrides(cls, "__getattribute__"):
        cx.refuse(
            f"`{cls.__name__}` defines `__getattribute__`, which a kernel cannot follow.", _PLAINLY
        )
    cx.host.watch_object(owner)
    member = protocols.from_class(cx, cls, name)
    if isinstance(member, property):
        return cx.call(member.fget, [owner], {})
    if isinstance(member, functools.cached_property) and WITHOUT_CACHES in cx.decisions:
        return cx.call(protocols.live_attribute(cx, member, "func"), [owner], {})
    if isinstance(owner, Ref):
        if name in (contents := cx.contents(owner)):
            return names.usable(cx, contents[name], f"`{name}`")
    elif isinstance(member, MemberDescriptorType) or name in getattr(owner, "__dict__", ()):
        return _found(cx, protocols.live_attribute(cx, owner, name), owner, name)
    elif hasattr(owner, "__dict__"):
        cx.host.guard(owner, ("own", name), lambda live: name in vars(live))
    if isinstance(member, functools.cached_property):
        value = cx.call(protocols.live_attribute(cx, member, "func"), [owner], {})
        if isinstance(owner, Ref) and owner.shared is None:
            cx.state.heap[owner] = {**cx.contents(owner), name: value}
        return value
    if member is MISSING and protocols.special(cx, owner, "__getattr__"):
        return protocols.attempt(cx, owner, "__getattr__", name)
    bound = _bind(member, owner, cls)
    if bound is member and hasattr(member, "__get__"):
        cx.refuse(f"`.{name}` is not supported for {describe(owner)}.", hints.for_function(cls))
    return _found(cx, bound, owner, name)


def set_attribute(cx: Context, owner: object, name: str, value: object) -> None:
    if isinstance(owner, Choice):
        choices.over(cx, lambda option: set_attribute(cx, option, name, value), owner)
        return
    if owner is None:
        cx.fault(AttributeError, f"`.{name}` needs an object, and got None")
    if isinstance(owner, Ref) and _overrides(owner.cls, "__setattr__"):
        cx.refuse(
            f"`{owner.cls.__name__}` is frozen, or defines `__setattr__`.",
            "Make a changed copy, as `dataclasses.replace` does.",
        )
    set_directly(cx, owner, name, value)


def set_directly(cx: Context, owner: object, name: str, value: object) -> None:
    """`object.__setattr__`."""
    if isinstance(owner, Record) and (setter := getattr(vars(owner.cls).get(name), "fset", None)):
        cx.call(setter, [owner, value], {})  # It writes to something that the surrogate refers to.
        return
    if not isinstance(owner, Ref) or owner.cls in (list, dict):
        cx.refuse(
            f"`.{name}` cannot be assigned: only an object that is made inside the function, or "
            "passed to it, can change.",
            "Pass the object as an argument, and each row will change a copy of its own.",
        )
    member = protocols.from_class(cx, owner.cls, name)
    if isinstance(member, property):
        cx.call(member.fset, [owner, value], {})
    elif hasattr(member, "__set__") and not isinstance(member, MemberDescriptorType):
        cx.refuse(f"`.{name}` is a descriptor, which a kernel cannot follow.", _PLAINLY)
    else:
        names.label(cx, value, name)
        cx.replace(owner, {**cx.contents(owner), name: value})


def _overrides(cls: type, method: str) -> bool:
    return isinstance(getattr(cls, method, None), FunctionType)


def overloads_tuple(cls: type) -> bool:
    """Whether a subclass of tuple changes what its items seem to be."""
    special = ("__iter__", "__len__", "__getitem__", "__reversed__", "__array__")
    return cls is not tuple and any(_overrides(cls, name) for name in special)


def construct(cx: Context, cls: Any, args: Sequence[object], kwargs: dict[str, object]) -> object:
    cx.host.watch_class(cls)
    if issubclass(cls, tuple) and hasattr(cls, "_fields") and introspection.generated(cls.__new__):
        protocols.from_class(cx, cls, "__new__")
        given = _bound(cx, cls, cls.__new__, args, kwargs)
        return assemble(cls, given.values())
    if issubclass(cls, Surrogate):
        given = _bound(cx, cls, cls.__init__, args, kwargs)
        return Record(cls, tuple(_dataclass_fields(cx, cls, given).values()))
    if cls is SimpleNamespace and not args:
        return cx.new(cls, dict[Any, object](kwargs))
    if issubclass(cls, Enum) and len(args) == 1 and not kwargs:
        members = cx.new(dict, {member.value: member for member in cx.host.members(cls)})
        wrong = functools.partial(cx.fault, ValueError, f"this is not a valid {cls.__name__}")
        return choices.over(
            cx,
            lambda value: (
                value if isinstance(value, cls) else indexing.look_up(cx, members, value, wrong)
            ),
            args[0],
        )
    if cls.__new__ is not object.__new__ or _overrides(type(cls), "__call__"):
        unsupported(cx, cls)
    instance = cx.new(cls, {})
    initialiser = protocols.from_class(cx, cls, "__init__")
    if dataclasses.is_dataclass(cls) and introspection.generated(initialiser):
        initialise(cx, instance, initialiser, args, kwargs)
    elif initialiser is not object.__init__:
        cx.call(initialiser, [instance, *args], kwargs)
    elif args or kwargs:
        cx.refuse(f"`{cls.__name__}` takes no arguments.", "Give it an `__init__`.")
    return instance


def initialise(
    cx: Context,
    instance: Ref,
    initialiser: FunctionType,
    args: Sequence[object],
    kwargs: dict[str, object],
) -> None:
    """Does what the `__init__` that `dataclass` wrote does."""
    cls = next(base for base in instance.cls.__mro__ if vars(base).get("__init__") is initialiser)
    given = _bound(cx, cls, initialiser, args, kwargs)
    contents = _dataclass_fields(cx, cls, given, instance.cls)
    cx.replace(instance, {**cx.contents(instance), **contents})
    if "__post_init__" in initialiser.__code__.co_names:
        extra = [value for name, value in given.items() if name not in contents]  # Each `InitVar`.
        cx.call(get_attribute(cx, instance, "__post_init__"), extra, {})


def _bound(
    cx: Context, cls: type, maker: FunctionType, args: Sequence[object], kwargs: dict[str, object]
) -> dict[str, object]:
    """The arguments of a generated `__init__` or `__new__`, with its defaults as they are now."""
    cx.host.watch_function(maker)
    signature = inspect.signature(maker)
    try:
        given = signature.bind(None, *args, **kwargs).arguments
    except TypeError as error:
        cx.refuse(f"This call of `{cls.__name__}` is wrong: {error}.", "Correct its arguments.")
    return {
        name: given[name] if name in given else cx.host.adopt(parameter.default)
        for name, parameter in list(signature.parameters.items())[1:]
    }


def _enclosed(cx: Context, cls: Any, name: str, otherwise: object) -> object:
    """A field's factory or default, as `dataclass` bound it into `__init__`."""
    for cell in f"_dflt_{name}", f"__dataclass_dflt_{name}__":  # The second is since Python 3.12.
        if cell in cls.__init__.__code__.co_freevars:
            return names.from_closure(cx, cls.__init__, cell, name)
    return otherwise


def _dataclass_fields(
    cx: Context, cls: Any, given: dict[str, object], subclass: type | None = None
) -> dict[Any, object]:
    contents = {}
    for field in dataclasses.fields(cls):
        name = field.name
        if given.get(name, _USE_THE_FACTORY) is not _USE_THE_FACTORY:
            contents[name] = given[name]
        elif field.default_factory is not dataclasses.MISSING:
            contents[name] = cx.call(_enclosed(cx, cls, name, field.default_factory), [], {})
        elif field.default is not dataclasses.MISSING:  # Without slots, it stays in the class.
            member = protocols.from_class(cx, subclass or cls, name)
            default = field.default if hasattr(member, "__get__") else member
            contents[name] = cx.host.adopt(_enclosed(cx, cls, name, default))
    frozen = cls.__dataclass_params__.frozen
    if _overrides(cls, "__setattr__") and not frozen:
        cx.refuse(
            f"`{cls.__name__}` defines `__setattr__`, which a kernel cannot follow.", _PLAINLY
        )
    return contents


def unsupported(cx: Context, function: object) -> NoReturn:
    cx.give_up(
        f"`{hints.title(function)}` is not supported in a kernel.", hints.for_function(function)
    )
