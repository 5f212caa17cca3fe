"""Arithmetic on indices and sizes, which simplifies as it goes.

An `Index` is an int, or a polynomial in atoms, none of which is ever negative. A view is a change
of index, so this is what makes views free: `reshape` divides an index, and the next `reshape`
multiplies it again, and the two cancel here.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypeVar
from weakref import WeakValueDictionary

# variable (name, size): a loop's counter     symbol (name): a size that each call brings, above 0
# quotient (x, d), remainder (x, d)           clamp (x, size): x, brought within 0 and size - 1
# chosen (scalar, size): the same for a number that was read or computed
Kind = Literal["variable", "symbol", "quotient", "remainder", "clamp", "chosen"]


class Atom:
    """Equal atoms are one object."""

    __slots__ = "__weakref__", "args", "key", "kind", "variables"
    kind: Kind
    args: tuple[Any, ...]
    key: str  # It orders the terms, so that the layers of a model get the same source.
    variables: frozenset[Atom]


Term = tuple[Atom, ...]
_atoms: WeakValueDictionary[object, Atom] = WeakValueDictionary()


class Polynomial:
    __slots__ = "_hash", "terms", "variables"

    def __init__(self, terms: Mapping[Term, int]) -> None:
        self.terms = terms
        self.variables = frozenset[Atom]().union(*(a.variables for term in terms for a in term))
        self._hash = hash(frozenset(terms.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __repr__(self) -> str:
        terms = ("*".join([*(a.key for a in term), str(n)]) for term, n in self.terms.items())
        return "+".join(sorted(terms))

    def __add__(self, other: Index) -> Index:
        return self if other == 0 else _collect([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Index) -> Index:
        if other == 1:
            return self
        return _collect(
            (tuple(sorted(a + b, key=_key)) if b else a, m * n)
            for a, m in self.terms.items()
            for b, n in terms_of(other).items()
        )

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, other: Index) -> Index:
        return _divide(self, other)[0]

    def __rfloordiv__(self, other: int) -> Index:
        return _divide(other, self)[0]

    def __mod__(self, other: Index) -> Index:
        return _divide(self, other)[1]

    def __rmod__(self, other: int) -> Index:
        return _divide(other, self)[1]


Index: TypeAlias = int | Polynomial
Shape: TypeAlias = tuple[Index, ...]
Size = TypeVar("Size", int, Index)


def _key(atom: Atom) -> str:
    return atom.key


def _collect(terms: Iterable[tuple[Term, int]]) -> Index:
    total: dict[Term, int] = {}
    for term, factor in terms:
        total[term] = total.get(term, 0) + factor
    total = {term: factor for term, factor in total.items() if factor}
    return Polynomial(total) if any(total) else total.get((), 0)


def _atom(kind: Kind, *args: Any) -> Polynomial:
    if (atom := _atoms.get((kind, args))) is None:
        atom = _atoms[kind, args] = Atom()
        atom.kind, atom.args = kind, args
        if kind in ("variable", "symbol"):
            atom.key, atom.variables = args[0], frozenset([atom] * (kind == "variable"))
        else:
            atom.key, atom.variables = f"{kind}{args}", variables_of(args[0])
    return alone(atom)


def alone(atom: Atom) -> Polynomial:
    return Polynomial({(atom,): 1})


def terms_of(index: Index) -> Mapping[Term, int]:
    return index.terms if isinstance(index, Polynomial) else {(): index}


def atoms_of(index: Index) -> Iterator[Atom]:
    return (atom for term in terms_of(index) for atom in term)


def variables_of(thing: object) -> frozenset[Atom]:
    return getattr(thing, "variables", frozenset())


def varies(atom: Atom) -> bool:
    """Whether it takes more than the sizes to know it."""
    if atom.kind in ("variable", "chosen", "symbol"):
        return atom.kind != "symbol"
    return bool(atom.variables) or any(map(varies, atoms_of(atom.args[0])))


def variable(name: str, size: Index) -> Index:
    return 0 if size == 1 else _atom("variable", name, size)


def symbol(name: str) -> Polynomial:
    return _atom("symbol", name)


def size_of(counter: Index) -> Index:
    """Of what `variable` gave."""
    return next((atom.args[1] for atom in atoms_of(counter)), 1)


def clamp(index: Index, size: Index) -> Index:
    if size == 1 or never_negative(-index):
        return 0
    if within(index, size):
        return index
    return size - 1 if never_negative(index - size) else _atom("clamp", index, size)


def chosen(scalar: object, size: Index) -> Index:
    return 0 if size == 1 else _atom("chosen", scalar, size)


def remake(kind: Kind, first: Any, second: Index) -> Index:
    """An atom of two operands, simplified anew."""
    if kind in ("quotient", "remainder"):
        return _divide(first, second)[kind == "remainder"]
    return clamp(first, second) if kind == "clamp" else chosen(first, second)


def evaluate(index: Index, values: Mapping[str, int]) -> int:
    if isinstance(index, int):
        return index
    return sum(n * math.prod(_value(a, values) for a in term) for term, n in index.terms.items())


def _value(atom: Atom, values: Mapping[str, int]) -> int:
    if atom.kind in ("symbol", "variable"):
        return values[atom.key]
    return evaluate(remake(atom.kind, *(evaluate(arg, values) for arg in atom.args)), values)


def product(sizes: Iterable[Index]) -> Index:
    total: Index = 1
    for size in sizes:
        total = total * size
    return total


def rounded_up(size: Index, step: int) -> Index:
    """The steps that it takes to cover a size."""
    return (size + step - 1) // step


def dense_strides(shape: Sequence[Index]) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def span_of(shape: Sequence[Size], strides: Sequence[Size]) -> Size:
    """The elements from a tensor's first to its last."""
    return 0 if 0 in shape else 1 + sum((n - 1) * by for n, by in zip(shape, strides, strict=True))


def dot(index: Sequence[Index], strides: Sequence[Index]) -> Index:
    """Where an element lies. A quotient and a remainder that make up a number become it again."""
    pairs = zip(index, strides, strict=True)
    total = _collect(term for at, stride in pairs for term in terms_of(at * stride).items())
    if not any(atom.kind == "remainder" for atom in atoms_of(total)):
        return total
    whole = _collect(
        each
        for term, factor in terms_of(total).items()
        for each in terms_of(product(map(_without_remainder, term)) * factor).items()
    )
    return whole if _weight(whole) < _weight(total) else total


def _without_remainder(atom: Atom) -> Index:
    if atom.kind != "remainder":
        return alone(atom)
    x, divisor = atom.args
    return x - x // divisor * divisor  # type: ignore[no-any-return]


def _weight(index: Index) -> int:
    return sum(atom.kind in ("quotient", "remainder") for atom in atoms_of(index))


def flatten(index: Sequence[Index], shape: Sequence[Index]) -> Index:
    return dot(index, dense_strides(shape))


def unflatten(flat: Index, shape: Sequence[Index]) -> Shape:
    """`flat` must lie within the shape."""
    outer = next((axis for axis, size in enumerate(shape) if size != 1), 0)
    return tuple(
        0 if size == 1 else flat // stride if axis == outer else flat // stride % size
        for axis, (size, stride) in enumerate(zip(shape, dense_strides(shape), strict=True))
    )


def stride_along(index: Index, counter: Index) -> Index | None:
    """What a step of a variable adds to an index. None if that is not always the same."""
    (wanted,), found = variables_of(counter), []
    for term, factor in terms_of(index).items():
        rest = tuple(atom for atom in term if atom is not wanted)
        if any(wanted in atom.variables for atom in rest):
            return None
        if len(rest) < len(term):
            found.append((rest, factor))
    return _collect(found)


def counting_order(flat: Index, counters: Sequence[Index]) -> list[Index] | None:
    """The variables, slowest first, if `flat` counts through all their combinations from zero."""
    left = {stride_along(flat, each): each for each in counters if each != 0}
    order: list[Index] = []
    while (counter := left.pop(product(map(size_of, order)), None)) is not None:
        order.insert(0, counter)
    whole = len(order) == sum(each != 0 for each in counters)
    return order if whole and flatten(order, list(map(size_of, order))) == flat else None


def never_negative(index: Index) -> bool:
    """Whether that is certain."""
    least = 0
    for term, factor in terms_of(_bound(index, upper=False)).items():
        if term and factor < 0:
            return False
        least += factor * all(atom.kind == "symbol" for atom in term)
    return least >= 0


def within(index: Index, size: Index) -> bool:
    return never_negative(index) and never_negative(size - 1 - index)


def _bound(index: Index, upper: bool) -> Index:
    """A bound in terms of sizes alone."""
    if not any(map(varies, atoms_of(index))):
        return index
    total: Index = 0
    for term, factor in terms_of(index).items():
        total = total + product(_atom_bound(a, upper == (factor > 0)) for a in term) * factor
    return total


def _atom_bound(atom: Atom, upper: bool) -> Index:
    if not varies(atom):
        return alone(atom)
    if not upper:
        return 0
    if atom.kind != "quotient":
        return atom.args[1] - 1  # type: ignore[no-any-return]
    top, divisor = _bound(atom.args[0], upper=True), atom.args[1]
    whole, rest = _split(top + 1, divisor)
    if rest == 0:
        return whole - 1
    return top // divisor if isinstance(top, int) and isinstance(divisor, int) else top


def _split(index: Index, divisor: Index) -> tuple[Index, Index]:
    """(q, r), such that index = q × divisor + r, where q takes the terms that divide exactly."""
    (atoms, number), *more = terms_of(divisor).items()
    if more:
        return 0, index
    whole, rest = [], []
    for term, factor in terms_of(index).items():
        left = list(term)
        for atom in atoms:
            if atom in left:
                left.remove(atom)
        if len(left) + len(atoms) == len(term) and (factor % number == 0 or not term):
            whole.append((tuple(left), factor // number))
            factor %= number
        rest.append((term, factor))
    return _collect(whole), _collect(rest)


def _divide(index: Index, divisor: Index) -> tuple[Index, Index]:
    """The quotient and the remainder, of a number that is not negative."""
    if isinstance(index, int) and isinstance(divisor, int):
        return divmod(index, divisor)
    whole, rest = _split(index, divisor)
    if within(rest, divisor):
        return whole, rest
    if not never_negative(rest):
        whole, rest = 0, index
    elif (common := _common_factor(rest, divisor)) is not None:
        # (g a + r) / (g d) is a / d, if r is below g.
        (many, few), (smaller, _) = _split(rest, common), _split(divisor, common)
        quotient, remainder = _divide(many, smaller)
        return whole + quotient, remainder * common + few
    (term, factor), *more = terms_of(rest).items()
    if not more and factor == 1 and len(term) == 1 and term[0].kind == "quotient":
        quotient = term[0].args[0] // (term[0].args[1] * divisor)
    else:
        quotient = _atom("quotient", rest, divisor)
    return whole + quotient, _atom("remainder", rest, divisor)


def _common_factor(index: Index, divisor: Index) -> Index | None:
    (atoms, number), *more = terms_of(divisor).items()
    for term, factor in () if more else sorted(terms_of(index).items(), key=lambda it: -it[1]):
        shared = tuple(atom for atom in dict.fromkeys(atoms) if atom in term)
        common = _collect([(shared, math.gcd(number, factor))])
        if term and common not in (1, divisor) and within(_split(index, common)[1], common):
            return common
    return None
