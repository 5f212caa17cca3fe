"""The IR: scalar operations, loads and stores, under structured control flow.

A `Value` is defined once, and is visible only in the rest of its own block, nested blocks
included. Whatever must outlive a block goes through a `Local`.
"""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.errors import Location
from wgfuse.core.program import FaultSite, Words

INT_MIN, INT_MAX, UINT_MAX = -(2**31), 2**31 - 1, 2**32 - 1
SHORT_SUM = 256  # Up to this many terms are added in order, and may all be in registers.

# Orders the births of things, which tells whether one was made inside a given branch or loop.
now = itertools.count().__next__


class Type(Enum):
    BOOL = "bool"
    I32 = "i32"
    U32 = "u32"
    I64 = "i64"
    U64 = "u64"
    F32 = "f32"
    F64 = "f64"
    # Results of operations that give several numbers. Only `lane` takes them.
    F32X2 = "f32x2"
    F64X2 = "f64x2"
    U32X2 = "u32x2"
    U32X4 = "u32x4"

    def __init__(self, name: str) -> None:
        self.floating = name in ("f32", "f64")
        self.signed = name in ("i32", "i64")
        self.words = 2 if name in ("i64", "u64", "f64") else 1  # For a number, in a buffer.

    # Every pass looks types up in tables, and `Enum` works out its own hash in Python.
    __hash__ = object.__hash__


BOOL, I32, U32, I64, U64 = Type.BOOL, Type.I32, Type.U32, Type.I64, Type.U64
F32, F64 = Type.F32, Type.F64
LIMITS = {
    I32: (INT_MIN, INT_MAX),
    U32: (0, UINT_MAX),
    I64: (-(2**63), 2**63 - 1),
    U64: (0, 2**64 - 1),
}
# How a buffer holds each.
STORED: dict[Type, np.dtype[Any]] = {
    BOOL: np.dtype("i4"),
    **{type: np.dtype(f"{type.value[0]}{4 * type.words}") for type in (*LIMITS, F32, F64)},
}
_BY_STORED = {dtype: type for type, dtype in STORED.items()}


def type_for(stored: np.dtype[Any]) -> Type:
    """The reverse of `STORED`."""
    return _BY_STORED[stored]


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    name: str = ""  # The user's name for it, which earns it a line of its own.
    hint: str = ""  # What to call it otherwise, should it need a name.


@dataclass(eq=False, init=False, slots=True, weakref_slot=True)
class Const:
    """There is one object for each type and pattern of bits, so they compare by identity.

    That is much quicker than to compare fields. NaN equals itself, and -0.0 differs from 0.0.
    """

    type: Type
    bits: int
    value: Any = field(repr=False)

    def __new__(cls, type: Type, bits: int) -> Const:
        if known := _constants.get((type, bits)):
            return known
        new = object.__new__(cls)
        new.type, new.bits, new.value = type, bits, _value_of(type, bits)
        with _interning:
            return _constants.setdefault((type, bits), new)


_constants = weakref.WeakValueDictionary[tuple[Type, int], Const]()
_interning = threading.Lock()


def _value_of(type: Type, bits: int) -> Any:
    if type.floating:
        return np.uint64(bits).view(np.float64) if type is F64 else np.uint32(bits).view(np.float32)
    if type.signed:
        width = 32 * type.words
        return bits - (bits >> width - 1 << width)
    return bool(bits) if type is BOOL else bits


def i32(value: int) -> Const:
    return const(I32, value)


def const(type: Type, value: Any) -> Const:
    """Integers wrap, and floats round."""
    if type is F64:
        return Const(F64, int(np.float64(value).view(np.uint64)))
    if type is F32:
        with np.errstate(over="ignore"):
            return Const(F32, int(np.float32(value).view(np.uint32)))
    return Const(type, int(bool(value)) if type is BOOL else int(value) % (1 << 32 * type.words))


TRUE, FALSE, ZERO = Const(BOOL, 1), Const(BOOL, 0), Const(I32, 0)

Operand = Value | Const


@dataclass(eq=False, slots=True)
class Local:
    """One thread's own memory: a variable if `size` is None, else a flat array."""

    type: Type
    size: int | None = None
    name: str = ""
    born: int = field(default_factory=now)
    compensated: bool = False  # It holds a sum of floats, whose error must not grow with its terms.

    @property
    def words(self) -> int:
        """Of an array."""
        return (self.size or 0) * self.type.words


@dataclass(eq=False, slots=True)
class Shared:
    """An array that all the lanes of a team see. A `Barrier` must part any two that would race."""

    type: Type
    size: int
    name: str = ""
    in_workgroup: bool = False  # Each workgroup has its own. Otherwise the row has one, in scratch.
    lasting: bool = True  # Whether what it holds may be needed after a pause.
    alternates: bool = False  # A store is never to the half that other lanes may still be loading.
    atomic: bool = False  # A store adds to an element, and two such stores never race.

    @property
    def words(self) -> int:
        return self.size * self.type.words


@dataclass(frozen=True, slots=True)
class Buffer:
    """Words that all threads share. A load or a store says what type they hold, and its index
    counts numbers of that type."""

    name: str
    writable: bool = False
    # If not zero, each so many words are one long integer, low word first, and a store to one of
    # them adds to it atomically. Nothing loads from it.
    limbs: int = 0
    write_once: bool = False  # No word of it is stored twice, and nothing loads from it.


CONSTANTS = Buffer("constants")
DONE = Buffer(
    "done", writable=True
)  # That word of the status header. It has no binding of its own.

# What a team's checks raise in place of an exception that is forgiven. It ends the row quietly.
FORGIVEN = FaultSite(Exception, "")

Memory = Local | Shared | Buffer


class Label:
    """The identity of a block."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Let:
    """Every operation is pure and never traps. `ops` lists them."""

    result: Value
    op: str
    args: tuple[Operand, ...]


@dataclass(eq=False, slots=True)
class Load:
    result: Value
    memory: Memory
    index: Operand = ZERO
    guarded: bool = False  # It may lie outside its buffer. Only the last passes for a CPU say so.
    in_range: bool = False  # It lies in its array even after a fault. Only GPUs need to know.


@dataclass(eq=False, slots=True)
class Store:
    memory: Memory
    index: Operand
    value: Operand
    in_range: bool = False  # As for a `Load`.


@dataclass(eq=False, slots=True)
class Check:
    """Faults if `failed` holds. Nothing that the thread does afterwards counts."""

    failed: Operand
    site: FaultSite
    # One that stands for several, in a loop that was made of repeated code, has further sites with
    # the same exception. `which` then counts from `site`.
    others: tuple[FaultSite, ...] = ()
    which: Operand = ZERO

    @property
    def sites(self) -> tuple[FaultSite, ...]:
        return self.site, *self.others


@dataclass(eq=False, slots=True)
class If:
    condition: Operand
    then: list[Statement]
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class For:
    """Runs `body` for `index` from `start` to `count` - 1. Only the last passes set `start`."""

    index: Value
    count: Operand
    body: list[Statement]
    start: Operand = ZERO
    # A local that is newer than this, and is used only inside, holds nothing from one pass to the
    # next. Only the passes that come before a team is formed keep to that.
    born: int = field(default_factory=now)
    location: Location | None = None
    disjoint: bool = False  # The library vouches that no pass touches an element that another sets.
    # However often it runs, only the passes of one number touch any given element of these.
    owned: tuple[Memory, ...] = ()
    rare: bool = False  # It is there for a case that seldom comes, so its time does not matter.
    unroll: bool = False  # The next `simplify` is to write it out.
    # On a CPU, so many passes run at once in the lanes of its vectors, or its cores share them if
    # it `forks`.
    width: int = 1
    forks: bool = False


@dataclass(eq=False, slots=True)
class Loop:
    """Runs `body` until something leaves it."""

    body: list[Statement]
    brief: bool = False  # It is the library's own, such as a sampler's, and makes few passes.
    # If it was a `For`, how far it has got and how far it will go. Only the last passes set these.
    counter: Local | None = None
    count: Operand = ZERO
    born: int = field(default_factory=now)  # As for a `For`.
    location: Location | None = None


@dataclass(eq=False, slots=True)
class Block:
    """Runs `body` once. `return`, `break` and `continue` are each an `Exit` from a block."""

    body: list[Statement]
    label: Label = field(default_factory=Label)


@dataclass(eq=False, slots=True)
class Exit:
    label: Label


@dataclass(eq=False, slots=True)
class Break:
    """Leaves the innermost loop. The last pass makes these, in place of blocks and exits."""


@dataclass(eq=False, slots=True)
class Pause:
    """Yields to the runner, with `share` of the thread's work done.

    On a GPU the thread returns, and a later dispatch gives it `place`. On the CPU it goes on at
    once, unless it is told to stop.
    """

    share: Operand
    place: int = 0
    waits: bool = False  # It is for a barrier, so it lasts until all the row's workgroups are here.


@dataclass(eq=False, slots=True)
class Barrier:
    """Waits for all the lanes of a workgroup, whose stores to `memories` are then seen.

    If it is `across` workgroups, it waits for all those of the row, by ending the dispatch.
    """

    memories: tuple[Memory, ...]
    across: bool = False


@dataclass(eq=False, slots=True)
class Tick:
    """Advances the clock of a lane that has not faulted.

    A team reports the fault with the earliest time, and of those, that of the lowest lane. Ticks
    are so placed that this is the one that Python would meet first.
    """


Access = Load | Store
Statement = (
    Let | Load | Store | Check | If | For | Loop | Block | Exit | Break | Pause | Barrier | Tick
)
_WITH_BLOCKS = frozenset([If, For, Loop, Block])


class Routine(NamedTuple):
    """An operation that is written in terms of others. Passes must not change its statements."""

    parameters: tuple[Value, ...]
    body: list[Statement]
    result: Value


class Refill(NamedTuple):
    """How a thread goes from one row to the next, where rows end unevenly."""

    quantum: int  # The fuel after which a row pauses, so that its neighbours can take new rows.
    fuel: Local  # What is left of that when the row ends.


@dataclass(frozen=True)
class Kernel:
    """What each thread runs. Word `count[1]` of buffer `count[0]` says how many there are."""

    name: str
    thread: Value
    count: tuple[Buffer, int]
    body: list[Statement]
    constants: Words
    closes_tick: bool
    float64_cost: int = 1  # What an operation on float64 takes, where one on float32 takes 1.
    # By an operation's name: its form for float64, where the target has none of its own.
    routines: Mapping[str, Routine] = field(default_factory=dict)
    # Roughly what a load of a shared argument gives, or None. Only choices of speed may use it.
    magnitude: Callable[[Buffer, int], int | None] = lambda buffer, index: None
    # For the words that hold the offsets of arrays, a number of which each is a multiple.
    alignments: Mapping[tuple[Buffer, int], int] = field(default_factory=dict)
    may_guess: bool = False  # Whether it may raise `Hazard`, which has it compiled again.
    width: int = 1  # The rows that a CPU runs at once.
    # What the last passes for a GPU find out.
    lanes: int = 1  # There are so many threads for each that `count` counts.
    # If its lanes make up whole workgroups, the size of each. Zero if they lie in one subgroup.
    workgroup: int = 0
    subgroup: int = 1  # The neighbouring lanes that exchange numbers by shuffles.
    claims_registers: bool = False  # Its threads are few, and each can use many.
    scratch: Mapping[Local, int] = field(default_factory=dict)  # Where these arrays start there.
    saved: Local | None = None  # That in which a thread's state waits, if it can pause.
    refill: Refill | None = None  # If its threads take their rows from a queue.
    fuel: int | None = None  # The most that a thread needs, if it cannot pause.

    @property
    def pauses(self) -> bool:
        return self.saved is not None

    @property
    def scratch_words(self) -> int:
        """For each thread."""
        return max((start + array.words for array, start in self.scratch.items()), default=0)

    def in_words(self, memory: Memory) -> bool:
        """Whether it lies in a buffer on a GPU, and so has no type of its own."""
        if isinstance(memory, Shared):
            return not memory.in_workgroup
        return isinstance(memory, Buffer) or memory in self.scratch

    @property
    def shared(self) -> list[Shared]:
        found = (access.memory for access in accesses(self.body)) if self.workgroup else ()
        return list(dict.fromkeys(each for each in found if isinstance(each, Shared)))

    @property
    def row_scratch(self) -> dict[Shared, int]:
        """Where each shared array starts in the words that a row has, beside its threads' own."""
        kept = [array for array in self.shared if not array.in_workgroup]
        starts = itertools.accumulate((array.words for array in kept), initial=0)
        return dict(zip(kept, starts, strict=False))

    @property
    def row_scratch_words(self) -> int:
        return sum(array.words for array in self.row_scratch)


def is_variable(memory: Memory) -> bool:
    return isinstance(memory, Local) and memory.size is None


def is_input(memory: Memory) -> bool:
    return isinstance(memory, Buffer) and not memory.writable


def blocks(statement: Statement) -> tuple[list[Statement], ...]:
    """The blocks directly inside a statement."""
    if type(statement) not in _WITH_BLOCKS:
        return ()
    if isinstance(statement, If):
        return statement.then, statement.otherwise
    return (statement.body,)  # type: ignore[union-attr]


def walk(block: list[Statement]) -> Iterator[Statement]:
    """Every statement, at any depth, in the order of the text."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) in _WITH_BLOCKS:  # Few are, and this is the compiler's hottest loop.
            for inner in reversed(blocks(statement)):
                pending += inner[::-1]


def all_blocks(block: list[Statement]) -> list[list[Statement]]:
    """This block, and those inside it at any depth."""
    compound = (statement for statement in walk(block) if type(statement) in _WITH_BLOCKS)
    return [block, *(inner for statement in compound for inner in blocks(statement))]


def accesses(block: list[Statement]) -> list[Access]:
    """Every load and store, at any depth, in the order of the text."""
    return [statement for statement in walk(block) if isinstance(statement, (Load, Store))]


def operands(statement: Statement) -> tuple[Operand, ...]:
    """What a statement itself reads, leaving out the blocks inside it."""
    if isinstance(statement, Let):
        return statement.args
    if isinstance(statement, Load):
        return (statement.index,)
    if isinstance(statement, Store):
        return statement.index, statement.value
    if isinstance(statement, Check):
        return (statement.failed, statement.which) if statement.others else (statement.failed,)
    if isinstance(statement, If):
        return (statement.condition,)
    if isinstance(statement, For):
        return statement.count, statement.start
    return (statement.share,) if isinstance(statement, Pause) else ()


def use_counts(block: list[Statement]) -> Counter[Operand]:
    """How often each operand is read, at any depth."""
    return Counter(operand for statement in walk(block) for operand in operands(statement))


def substitute(block: list[Statement], new: Mapping[Operand, Operand]) -> None:
    """Replaces values in place, where they are defined as well as where they are read."""
    for statement in walk(block):
        if isinstance(statement, Let):
            statement.args = tuple(new.get(arg, arg) for arg in statement.args)
        for name in statement.__slots__:
            if isinstance(old := getattr(statement, name), Value):
                setattr(statement, name, new.get(old, old))


def written(block: list[Statement]) -> set[Memory]:
    """What it may change, or see another lane change."""
    found: set[Memory] = set()
    for statement in walk(block):
        if isinstance(statement, Store):
            found.add(statement.memory)
        elif isinstance(statement, Barrier):
            found.update(statement.memories)
    return found


def escapes(block: list[Statement]) -> bool:
    """Whether it has an exit from a block around it."""
    own: set[Label] = set()
    for statement in walk(block):
        if type(statement) is Block:
            own.add(statement.label)
        elif type(statement) is Exit and statement.label not in own:
            return True
    return False


def assign(block: list[Statement], array: Shared, index: Operand, value: Operand) -> None:
    """Sets an element, even of an atomic array."""
    if array.atomic:
        old, change = Value(array.type), Value(array.type)
        block += [Load(old, array, index), Let(change, "sub", (value, old))]
    block.append(Store(array, index, change if array.atomic else value))


def is_collective(statement: Statement) -> bool:
    """Whether it has something that all the lanes of a workgroup must do together."""
    return any(
        isinstance(each, Barrier | Pause) or (isinstance(each, Let) and each.op == "uniform")
        for each in walk([statement])
    )


def is_shuffle(statement: Statement) -> bool:
    return isinstance(statement, Let) and statement.op in ("shuffle", "swap")


def ends_dispatch(statement: Statement) -> bool:
    """Whether it has a barrier across workgroups."""
    return any(isinstance(each, Barrier) and each.across for each in walk([statement]))


def may_repeat(kernel: Kernel) -> bool:
    """Whether it does no harm for several lanes to make the same stores to buffers."""
    stored = {each for each in written(kernel.body) if isinstance(each, Buffer)}
    read = {each.memory for each in walk(kernel.body) if isinstance(each, Load)}
    return not any(buffer.limbs or buffer in read for buffer in stored)


def diverts(block: list[Statement]) -> bool:
    """Whether control never comes out at the end of a block."""
    last = block[-1] if block else None
    if isinstance(last, Check):
        return last.failed == TRUE
    if isinstance(last, If):
        return diverts(last.then) and diverts(last.otherwise)
    return isinstance(last, (Exit, Break))


def breaks(block: list[Statement]) -> bool:
    """Whether it may leave the loop around it."""
    return any(
        isinstance(each, Break) or (isinstance(each, If) and any(map(breaks, blocks(each))))
        for each in block
    )


def rewrite(
    block: list[Statement], change: Callable[[Statement], list[Statement]]
) -> list[Statement]:
    """Replaces each statement with what `change` gives, innermost first. Blocks change in place."""
    for statement in block:
        if type(statement) in _WITH_BLOCKS:
            for inner in blocks(statement):
                rewrite(inner, change)
    block[:] = [new for statement in block for new in change(statement)]
    return block


def splice(block: list[Statement], new: Mapping[Statement, list[Statement]]) -> None:
    """Replaces the statements that `new` has, at any depth."""
    rewrite(block, lambda statement: new.get(statement, [statement]))


def on_float64(statement: Statement) -> bool:
    """Whether it is an operation that takes or gives a float64."""
    if not isinstance(statement, Let):
        return False
    return statement.result.type is F64 or F64 in [arg.type for arg in statement.args]
