"""Functions of objects: `getattr`, `super`, copies, `dataclasses`, `operator` and `partial`."""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import operator
from typing import Any

from wgfuse.compiler.frontend.live import introspection
from wgfuse.compiler.frontend.live.host import MISSING
from wgfuse.compiler.frontend.memory import arrays
from wgfuse.compiler.frontend.operations import iteration, objects, operators
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    Array,
    Choice,
    Record,
    Ref,
    Stored,
    Super,
    assemble,
    class_of,
    is_atom,
    is_list,
    is_scalar,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.library.registry import OMITTED, handles, stands_in


def _name(cx: Context, name: object) -> str:
    if not isinstance(name, str):
        cx.refuse(f"An attribute's name must be a string, not {describe(name)}.", "Spell it out.")
    return name


@handles(hasattr)
def _hasattr(cx: Context, owner: object, name: object, /) -> bool:
    text, cls = _name(cx, name), class_of(owner)
    if isinstance(owner, Record):
        return hasattr(cls, text) or text in cls.__dataclass_fields__
    if protocols.special(cx, owner, "__getattr__") or (is_scalar(owner) and text[:2] != "__"):
        cx.refuse(f"`hasattr` cannot be decided for {describe(owner)}.", "Use `isinstance`.")
    if not isinstance(owner, Ref | Array) and not is_scalar(owner):
        return bool(cx.host.watch(owner, ("has", text), lambda live: hasattr(live, text)))
    member = protocols.from_class(cx, cls, text)
    if isinstance(owner, Ref) and cls not in (list, dict) and text in cx.contents(owner):
        return True
    return member is not MISSING and text not in getattr(cls, "__slots__", ())


@handles(getattr)
def _getattr(cx: Context, owner: object, name: object, default: object = OMITTED, /) -> object:
    if default is not OMITTED and not _hasattr(cx, owner, name):
        return default
    return objects.get_attribute(cx, owner, _name(cx, name))


@handles(setattr)
def _setattr(cx: Context, owner: object, name: object, value: object, /) -> None:
    objects.set_attribute(cx, owner, _name(cx, name), value)


@handles(object.__setattr__)
def _set_directly(cx: Context, owner: object, name: object, value: object, /) -> None:
    objects.set_directly(cx, owner, _name(cx, name), value)


@handles(type)
def _type(cx: Context, value: object, /) -> object:
    if isinstance(value, Ref | tuple | str) or value is None:
        return class_of(value)
    cx.refuse(
        f"The exact class of {describe(value)} is not known in a kernel.", "Use `isinstance`."
    )


@handles(super, keeps=True)
def _super(cx: Context, cls: Any = None, receiver: object = None, /) -> Super:
    if cls is None:
        scope = cx.frames[-1].scope
        parameters = getattr(scope.node, "args", None)
        if (
            scope.parent
            or not parameters
            or not (given := parameters.posonlyargs + parameters.args)
        ):
            cx.give_up("`super()` needs its arguments here.", "Write `super(Class, self)`.")
        cls, receiver = names.read(cx, "__class__"), names.read(cx, given[0].arg)
    return Super(cls, receiver)


# Copies


def _fields_of(cx: Context, source: object) -> dict[Any, object]:
    if isinstance(source, Ref):
        return dict(cx.contents(source))
    cx.host.guard(source, ("attributes",), lambda live: tuple(vars(live)))
    return {name: objects.get_attribute(cx, source, name) for name in vars(source)}


def _is_object(value: object) -> bool:
    cls = class_of(value)
    live = (
        cls.__new__ is object.__new__
        and hasattr(value, "__dict__")
        and not introspection.is_foreign(cls)
    )
    return isinstance(value, Ref) or (live and not isinstance(value, Choice))


@handles(copy.copy)
def _copy(cx: Context, source: object, /) -> object:
    if (own := protocols.attempt(cx, source, "__copy__")) is not NotImplemented:
        return own
    if is_list(source) or (isinstance(source, Array) and source.listed):
        return iteration.to_list(cx, source)
    if isinstance(source, Array):
        return arrays.copy(cx, source)
    if isinstance(source, Record) or not _is_object(source):
        return source
    return cx.new(class_of(source), _fields_of(cx, source))


@handles(copy.deepcopy)
def _deepcopy(cx: Context, source: object, /) -> object:
    done: dict[int, tuple[object, object]] = {}

    def deep(value: object) -> object:
        if id(value) in done:
            return done[id(value)][1]
        if protocols.special(cx, value, "__deepcopy__"):
            cx.refuse(f"`{class_of(value).__name__}` defines `__deepcopy__`.", "Copy it by hand.")
        if isinstance(value, tuple):
            return assemble(type(value), map(deep, value))
        if isinstance(value, Choice):
            atoms = tuple(atom if is_atom(atom) else deep(atom) for atom in value.atoms)
            return Choice(value.tag, atoms, deep(value.payload))
        if isinstance(value, Record):
            return Record(value.cls, tuple(map(deep, value.fields)))
        if isinstance(value, Array) or is_list(value):
            made = _copy(cx, value)
        else:
            made = cx.new(class_of(value), _fields_of(cx, value)) if _is_object(value) else value
        done[id(value)] = value, made
        if isinstance(made, Ref) and not isinstance(held := cx.held(made), Stored):
            cx.state.heap[made] = {key: deep(item) for key, item in held.items()}
        return made

    return deep(source)


# Dataclasses


def _field_names(cx: Context, instance: object, *, only_init: bool = False) -> list[str]:
    if not dataclasses.is_dataclass(class_of(instance)) or isinstance(instance, Record):
        cx.refuse(f"This needs a dataclass, not {describe(instance)}.", "Pass an instance of one.")
    return [f.name for f in dataclasses.fields(class_of(instance)) if f.init or not only_init]


@handles(dataclasses.replace)
def _replace(cx: Context, instance: object, /, **changes: object) -> object:
    kept = (name for name in _field_names(cx, instance, only_init=True) if name not in changes)
    fields = {name: objects.get_attribute(cx, instance, name) for name in kept}
    return cx.call(class_of(instance), [], fields | changes)


def _taken_apart(cx: Context, instance: object, convert: Any) -> dict[Any, object]:
    fields = {
        name: objects.get_attribute(cx, instance, name) for name in _field_names(cx, instance)
    }
    for name, value in fields.items():
        nested = dataclasses.is_dataclass(class_of(value)) and not isinstance(value, Record)
        fields[name] = convert(cx, value) if nested else _deepcopy(cx, value)
    return fields


@handles(dataclasses.asdict)
def _asdict(cx: Context, instance: object, /) -> Ref:
    return cx.new(dict, _taken_apart(cx, instance, _asdict))


@handles(dataclasses.astuple)
def _astuple(cx: Context, instance: object, /) -> tuple[object, ...]:
    return tuple(_taken_apart(cx, instance, _astuple).values())


# Functions as values


@stands_in(functools.partial)
def _partial(function: Any, /, *first: Any, **keywords: Any) -> Any:
    return lambda *args, **more: function(*first, *args, **{**keywords, **more})


@stands_in(operator.itemgetter)
def _itemgetter(key: Any, /, *others: Any) -> Any:
    return lambda x: tuple(x[each] for each in (key, *others)) if others else x[key]


@stands_in(operator.attrgetter)
def _attrgetter(name: str, /) -> Any:
    return lambda x: getattr(x, name)


def _operator(name: str, op: ast.AST) -> None:
    def unary(cx: Context, a: object, /) -> object:
        return operators.apply(cx, op, a)

    def binary(cx: Context, a: object, b: object, /) -> object:
        return operators.apply(cx, op, a, b)

    handles(getattr(operator, name, None) or getattr(operator, f"{name}_"))(
        unary if isinstance(op, ast.unaryop) else binary
    )


for _op, (_method, _) in protocols.METHODS.items():
    _operator(_method, _op())
