"""Formulas for one element of a tensor. They have no branches. Equal ones are one object."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from weakref import WeakValueDictionary

from wgfuse.compiler.ir.nodes import INT_MAX, INT_MIN
from wgfuse.tensors import indices
from wgfuse.tensors.dtypes import BOOL, FLOAT32, INT32, INT64, TOO_WIDE, ElementType, NoKernel
from wgfuse.tensors.indices import Atom, Index, Polynomial, atoms_of, terms_of, variables_of
from wgfuse.tensors.sizes import float_bits

TESTS = frozenset(["lt", "le", "eq", "isnan", "isinf", "signbit"])
_GROWING = frozenset(
    ["add", "sub", "mul", "neg", "abs", "shift_left", "floor_divide", "trunc_divide"]
)


class Scalar:
    """An operation of `emit/operations.py` on other scalars, or one of these:

    constant (bits)            index (Index)                bits (Index): a float that a call brings
    read (node, *Index)        reduce (operation, variable, term)
    sum (number): that of a kernel's matrix products
    require (condition, problem): a check, which faults with that text
    """

    __slots__ = "__weakref__", "args", "dtype", "op", "serial", "variables"
    op: str
    dtype: ElementType
    args: tuple[Any, ...]
    serial: int
    variables: frozenset[Atom]

    def __repr__(self) -> str:
        return f"{self.serial:012}"


_made: WeakValueDictionary[object, Scalar] = WeakValueDictionary()
_serials = itertools.count()


def make(op: str, dtype: ElementType, *args: Any) -> Scalar:
    if (scalar := _made.get((op, dtype, args))) is None:
        scalar = _made[op, dtype, args] = Scalar()
        scalar.op, scalar.dtype, scalar.args, scalar.serial = op, dtype, args, next(_serials)
        scalar.variables = frozenset[Atom]().union(*map(variables_of, args))
        if op == "reduce":
            scalar.variables -= variables_of(args[1])
    return scalar


def constant(value: float, dtype: ElementType) -> Scalar:
    if dtype.floating:
        return cast(make("constant", FLOAT32, float_bits(value)), dtype)
    if dtype is BOOL:
        return make("constant", BOOL, int(bool(value)))
    if not (math.isfinite(value) and INT_MIN <= int(value) <= INT_MAX):
        raise NoKernel(TOO_WIDE)
    return cast(make("constant", dtype.working, int(value)), dtype)


def number(index: Index) -> Scalar:
    return constant(index, INT64) if isinstance(index, int) else make("index", INT64, index)


def as_index(scalar: Scalar) -> Index | None:
    known = scalar.op in ("index", "constant") and scalar.dtype is INT64
    return scalar.args[0] if known else None


def cast(scalar: Scalar, dtype: ElementType) -> Scalar:
    if not dtype.held:
        raise NoKernel(dtype.name)
    if scalar.op == "constant" and {scalar.dtype, dtype} == {INT32, INT64}:
        return make("constant", dtype, *scalar.args)
    return scalar if scalar.dtype is dtype else make("cast", dtype, scalar)


def apply(op: str, *args: Scalar) -> Scalar:
    """The operands have one type, which is a working one."""
    return make(op, BOOL if op in TESTS else args[-1].dtype, *args)


def select(condition: Scalar, yes: Scalar, no: Scalar) -> Scalar:
    if condition.op == "constant":
        return yes if condition.args[0] else no
    return make("select", no.dtype, condition, yes, no)


def below(a: Index, b: Index) -> Scalar:
    if indices.never_negative(b - a - 1) or indices.never_negative(a - b):
        return constant(indices.never_negative(b - a - 1), BOOL)
    return apply("lt", number(a), number(b))


def inside(index: Index, size: Index) -> Scalar:
    return every([below(-1, index), below(index, size)])


def every(conditions: Iterable[Scalar]) -> Scalar:
    result = always = constant(True, BOOL)
    for condition in conditions:
        if condition is not always:
            result = condition if result is always else apply("and", result, condition)
    return result


def may_overflow(scalar: Scalar) -> bool:
    """Whether it is an int64 that can leave 32 bits, though its operands are within them."""
    if scalar.dtype is not INT64:
        return False
    if scalar.op == "cast":
        return bool(scalar.args[0].dtype.floating)
    return (scalar.args[0] if scalar.op == "reduce" else scalar.op) in _GROWING


def parts_of(scalar: Scalar) -> Iterator[Scalar]:
    """What it is made of directly, in its indices too."""
    return (part for arg in scalar.args for part in scalars_in(arg))


def scalars_in(thing: object) -> Iterator[Scalar]:
    if isinstance(thing, Scalar):
        yield thing
    elif isinstance(thing, Polynomial):
        for atom in atoms_of(thing):
            if atom.kind not in ("variable", "symbol"):
                yield from scalars_in(atom.args[0])


def walk(*roots: Scalar | Index) -> list[Scalar]:
    """Each scalar once, after its parts."""
    seen: dict[Scalar, None] = {}

    def visit(scalar: Scalar) -> None:
        if scalar not in seen:
            for part in parts_of(scalar):
                visit(part)
            seen[scalar] = None

    for root in roots:
        for scalar in scalars_in(root):
            visit(scalar)
    return list(seen)


def reads_in(*roots: Scalar | Index) -> list[Scalar]:
    return [each for each in walk(*roots) if each.op == "read"]


class Rewrite:
    """Puts indices in the place of variables, and what `swap` gives in the place of a scalar."""

    def __init__(
        self,
        variables: Iterable[tuple[Index, Index]] = (),
        swap: Callable[[Scalar], Scalar | None] | None = None,
    ) -> None:
        self._swap = swap
        self._variables: Mapping[Atom, Index] = {
            atom: new for old, new in variables if old != new for atom in variables_of(old)
        }
        self._atoms = dict(self._variables)
        self._scalars: dict[Scalar, Scalar] = {}

    def _leaves_unchanged(self, thing: Scalar | Atom | Polynomial) -> bool:
        return self._swap is None and thing.variables.isdisjoint(self._variables)

    def __call__(self, scalar: Scalar) -> Scalar:
        if self._leaves_unchanged(scalar):
            return scalar
        if scalar not in self._scalars:
            other = self._swap(scalar) if self._swap else None
            self._scalars[scalar] = self(other) if other else self._remake(scalar)
        return self._scalars[scalar]

    def _remake(self, scalar: Scalar) -> Scalar:
        args = [self._any(arg) for arg in scalar.args]
        return number(*args) if scalar.op == "index" else make(scalar.op, scalar.dtype, *args)

    def _any(self, thing: Any) -> Any:
        if isinstance(thing, Scalar):
            return self(thing)
        return self.index(thing) if isinstance(thing, Polynomial) else thing

    def index(self, index: Index) -> Index:
        if isinstance(index, int) or self._leaves_unchanged(index):
            return index
        terms = terms_of(index)
        products = [indices.product(map(self._atom, term)) for term in terms]
        return indices.dot(products, list(terms.values()))

    def _atom(self, atom: Atom) -> Index:
        if atom not in self._atoms:
            if atom.kind in ("variable", "symbol") or self._leaves_unchanged(atom):
                return indices.alone(atom)
            self._atoms[atom] = indices.remake(atom.kind, self._any(atom.args[0]), atom.args[1])
        return self._atoms[atom]
