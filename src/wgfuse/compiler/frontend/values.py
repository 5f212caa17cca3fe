"""What an expression can evaluate to at compile time.

Anything known in full stays the Python object that it is: a number, a string, `None`, a module,
a function. A tuple is a tuple of values. The classes here stand for the rest.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import Classes, DType
from wgfuse.compiler.frontend.item_layouts import Layout
from wgfuse.compiler.frontend.source import Comprehension, FunctionNode, SourceFile
from wgfuse.compiler.ir import nodes as ir

# The decisions that might make a value known at compile time, such as to specialise on an argument
# or to unroll a loop. It is None if the value depends on the data, so that nothing would help.
Specialisations = frozenset[Hashable] | None


_USUAL_CLASSES: dict[ir.Type, Classes] = {
    ir.BOOL: frozenset([bool]),
    ir.I32: frozenset([int]),
    ir.I64: frozenset([int]),
    ir.U32: frozenset([np.uint32]),
    ir.U64: frozenset([np.uint64]),
    ir.F32: frozenset([float]),
    ir.F64: frozenset([float]),
}


@dataclass(eq=False, slots=True)
class Number:
    """A number that only the kernel will know.

    An int64 that is known to fit, such as a loop's counter, may have an operand of 32 bits.
    """

    operand: ir.Operand
    # What CPython would hold here, by default one of its own numbers. The class decides whether an
    # integer wraps, whether booleans add as logic, and whether dividing by zero raises.
    classes: Classes = frozenset()
    specialisations: Specialisations = None
    # If it is Python's number on some paths and NumPy's on others: whether it is Python's on this
    # one. It is dead code unless something asks.
    plain: ir.Operand = ir.TRUE
    born: int = field(default_factory=ir.now)

    def __post_init__(self) -> None:
        self.classes = self.classes or _USUAL_CLASSES[self.operand.type]


Int = int | Number
Scalar = Number | int | float | np.bool_ | np.integer[Any] | np.floating[Any]


@dataclass(frozen=True)
class Conflict:
    """What paths left behind when they disagreed beyond repair. Only reading it is an error."""

    problem: str
    hint: str
    specialisations: Specialisations

    @property
    def advice(self) -> tuple[str, Specialisations]:
        return self.hint, self.specialisations


def unbound(specialisations: Specialisations) -> Conflict:
    return Conflict(
        "may not have been assigned by this point",
        "Give it a value before the branch or the loop that assigns it.",
        specialisations,
    )


class Access(Enum):
    PRIVATE = "private"
    BORROWED = "borrowed"  # A row of the batch, say. A write makes it a private copy.
    SHARED = "shared"  # An argument or a global: all rows see it, so none may change it.
    OUTPUT = "output"


@dataclass(eq=False, slots=True)
class Storage:
    """The memory behind an array and all views of it."""

    memory: ir.Memory
    type: DType
    stored: ir.Type
    access: Access = Access.PRIVATE
    known: tuple[int, NDArray[Any]] | None = None  # A constant's offset and flat contents.
    born: int = field(default_factory=ir.now)
    # False where NumPy may have kept the order of a transposed operand. That decides whether
    # `reshape` gives a view or a copy.
    c_ordered: bool = True
    copy_decision: Hashable = None  # If it is borrowed, the decision to copy it.
    # The classes of its elements, if they depend on the path taken, as a store's effect then does.
    mixed: Classes = frozenset()
    lists_numpy: bool = False  # It stands for lists whose items are NumPy's numbers.

    @property
    def elements(self) -> Classes:
        """The classes of its elements, as NumPy's scalars."""
        return dtypes.of_kind(self.mixed or frozenset([self.type.cls]), numpy=True)


@dataclass(eq=False)
class Reservation:
    """Memory whose capacity is chosen once the whole kernel has been seen."""

    widths: dict[ir.Local, int] = field(default_factory=dict)  # Elements for each item.
    queue: bool = False  # Items leave at the front, so it is likely to stay short.


@dataclass(frozen=True, eq=False)
class Stored:
    """The contents of a list that lives in memory, with a column for each number of an item.

    Its length is `base + extra`, held apart so that a loop can see how much one pass adds.
    """

    layout: Layout
    columns: tuple[Array, ...]  # The first axis of each counts items, and has no size of its own.
    reservation: Reservation | None  # None if the columns are read-only. A change copies them.
    base: Int
    extra: int = 0
    start: Int = 0  # Where the first item is. The columns are a ring buffer.


# A list is written out, as a mapping from positions, while it is short and its length is known.
Contents = Mapping[Hashable, object] | Stored | Conflict


@dataclass(eq=False)
class Ref:
    """A list, dict or object. Its contents vary along the program, so `State` holds them."""

    cls: type
    shared: Contents | None = None  # Set for globals and the like, which never change.
    born: int = field(default_factory=ir.now)


@dataclass(eq=False, kw_only=True)
class Scope(Ref):
    """The variables of one call or comprehension."""

    cls: type = object
    node: FunctionNode | Comprehension
    file: SourceFile
    host: FunctionType  # The live function whose text holds `node`: it has the globals.
    parent: Scope | None
    trail: tuple[Hashable, ...]  # The same on each evaluation of the same call.
    captured: bool = False


Identity = Ref | Storage


@dataclass(frozen=True, eq=False)
class Compound:
    """An immutable value made of others. Paths that meet merge it field by field."""


@dataclass(frozen=True, eq=False)
class Array(Compound):
    storage: Storage
    offset: Int
    shape: tuple[Int, ...]
    strides: tuple[Int, ...]
    listed: bool = False  # It stands for a long Python list, and has no array arithmetic.
    writable: bool | Number = True  # False for NumPy's read-only views, and for views of those.


@dataclass(frozen=True, eq=False)
class Range(Compound):
    start: Int
    step: Int
    length: Int


@dataclass(frozen=True, eq=False)
class Slice(Compound):
    start: object
    stop: object
    step: object


@dataclass(frozen=True, eq=False)
class Closure(Compound):
    node: FunctionNode
    scope: Scope
    defaults: tuple[tuple[str, object], ...]


@dataclass(frozen=True, eq=False)
class BoundMethod(Compound):
    function: object
    receiver: object


@dataclass(frozen=True, eq=False)
class Super(Compound):
    cls: type
    receiver: object


@dataclass(frozen=True, eq=False)
class Record(Compound):
    """An instance of a `Surrogate`, such as a complex number."""

    cls: Any
    fields: tuple[object, ...]


@dataclass(frozen=True, eq=False)
class Choice(Compound):
    """One of several things that no variable could hold, such as `None` or a string.

    `tag` says which of the `atoms` it is. One past the last, it is the `payload`: a number, an
    array or a structure. Atoms are immutable, unless the decision `ByReference` has been taken.
    """

    tag: Number
    atoms: tuple[object, ...]
    payload: object = None

    @property
    def options(self) -> tuple[object, ...]:
        return self.atoms if self.payload is None else (*self.atoms, self.payload)


@dataclass(frozen=True, eq=False)
class OneShot(Compound):
    """An iterator. One that is not consumed where it is made is put inside a `Ref` of `Kept`."""


class Kept:
    """The class of an iterator that has been given a name."""


@dataclass(frozen=True, eq=False)
class Zip(OneShot):
    sources: tuple[object, ...]


@dataclass(frozen=True, eq=False)
class Enumerate(OneShot):
    source: object
    start: object


@dataclass(frozen=True, eq=False)
class Reversed(OneShot):
    source: object


@dataclass(frozen=True, eq=False)
class Once(OneShot):
    source: object


@dataclass(frozen=True, eq=False)
class Watched(OneShot):
    """The items of a deque. A loop over them raises if the one number in `changes` moves."""

    source: Ref
    changes: Ref


@dataclass(frozen=True, eq=False)
class Tabulated(OneShot):
    """What a function gives for each item of a range. It is called as a loop comes to each."""

    function: object
    source: Range


@dataclass(frozen=True, eq=False)
class DictView(Compound):
    source: Ref
    part: str  # "keys", "values" or "items".


@dataclass(frozen=True, eq=False)
class Generator(OneShot):
    node: Comprehension
    scope: Scope
    source: object


@dataclass(frozen=True, eq=False)
class Suspended(OneShot):
    """A call of a generator function, whose body runs when it is looped over."""

    scope: Scope
    variables: tuple[tuple[str, object], ...]


_SCALARS = Number, int, float, np.bool_, np.integer, np.floating


def parts(value: object) -> tuple[object, ...] | None:
    """The fields of a tuple or a compound."""
    if isinstance(value, Compound):
        return tuple(vars(value).values())
    return value if isinstance(value, tuple) else None


def assemble(cls: Any, fields: Iterable[object]) -> object:
    """The reverse of `parts`."""
    return tuple.__new__(cls, fields) if issubclass(cls, tuple) else cls(*fields)


def same(a: object, b: object) -> bool:
    """Whether two values are interchangeable."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float | np.floating):
        return repr(a) == repr(b)
    if isinstance(a, int | str | frozenset | np.generic):
        return bool(a == b)
    left, right = parts(a), parts(b)
    if left is None or right is None:
        return False
    return len(left) == len(right) and all(map(same, left, right))


def key_of(value: object) -> Hashable:
    """Equal for values that are the `same`, for as long as they last."""
    if isinstance(value, float | np.floating):
        return id(type(value)), repr(value)
    if isinstance(value, int | str | frozenset | np.generic):
        return id(type(value)), value
    inner = parts(value)
    return id(value) if inner is None else (type(value), *map(key_of, inner))


def distinct(values: Iterable[object]) -> tuple[tuple[object, ...], list[int]]:
    """The values without repeats, and the place of each among those."""
    found: dict[Hashable, tuple[int, object]] = {}
    places = [found.setdefault(key_of(value), (len(found), value))[0] for value in values]
    return tuple(value for _, value in found.values()), places


def is_scalar(value: object) -> TypeGuard[Scalar]:
    return isinstance(value, _SCALARS)


def is_sequence(value: object) -> bool:
    return isinstance(value, tuple) or is_list(value)


def is_list(value: object) -> TypeGuard[Ref]:
    return isinstance(value, Ref) and value.cls is list


def is_listlike(value: object) -> bool:
    """A tuple, a list, or a row of a long list of lists."""
    return is_sequence(value) or (isinstance(value, Array) and value.listed)


def is_atom(value: object) -> bool:
    """Whether it is one thing that is known in full, and holds no number."""
    inner = (tuple, Compound, Ref, Storage, Conflict, ast.AST)
    return isinstance(value, Enum) or not (is_scalar(value) or isinstance(value, inner))


def classes_of(value: Scalar | Array) -> Classes:
    """The classes that a number, or the elements of an array, may have in CPython."""
    if isinstance(value, Number):
        return value.classes
    if isinstance(value, Array):
        return dtypes.of_kind(value.storage.elements, value.storage.lists_numpy or not value.listed)
    cls: Any = type(value)
    return frozenset([dtypes.plain_class(cls)])


def type_of(value: Scalar | Array) -> DType:
    return value.storage.type if isinstance(value, Array) else dtypes.dtype_of(classes_of(value))


def is_numpy(value: object) -> bool | None:
    """Whether it is one of NumPy's scalars, or None if that depends on the path taken."""
    if isinstance(value, Number):
        return dtypes.numpys(value.classes)
    return isinstance(value, np.generic)


def is_widened(value: object) -> bool:
    """Whether CPython would hold a narrower type on some paths."""
    if isinstance(value, Array):
        return bool(dtypes.narrower(value.storage.elements))
    return isinstance(value, Number) and bool(dtypes.narrower(value.classes))


def may_be_bool(value: Scalar | Array) -> bool:
    return not classes_of(value).isdisjoint([bool, np.bool_])


def combine(*specialisations: Specialisations) -> Specialisations:
    """The decisions that would make several values all constant, or None if any cannot be."""
    found: frozenset[Hashable] = frozenset()
    for some in specialisations:
        if some is None:
            return None
        found |= some
    return found


def specialisations_of(*values: object) -> Specialisations:
    """The decisions that would make these values constant, or None if they depend on the data."""
    return combine(*(value.specialisations for value in values if isinstance(value, Number)))


def class_of(value: object) -> Any:
    """The class that CPython would see, or as near as can be said."""
    match value:
        case Number():
            (cls,) = dtypes.of_kind(frozenset([type_of(value).cls]), numpy=False)
            return cls
        case Array():
            return list if value.listed else np.ndarray
        case Ref() | Record():
            return value.cls
        case Slice():
            return slice
        case Range():
            return range
        case Closure() | BoundMethod():
            return FunctionType
    return type(value)
