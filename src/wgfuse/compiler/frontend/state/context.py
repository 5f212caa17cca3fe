"""The evaluator's working state: where it is, what it knows, and the IR emitted so far."""

from __future__ import annotations

import ast
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NoReturn

from wgfuse.compiler import dtypes
from wgfuse.compiler.frontend.live.host import Host
from wgfuse.compiler.frontend.source import is_generator
from wgfuse.compiler.frontend.state.decisions import (
    EVERY_ATTRIBUTE,
    WATCH_RANGE,
    WIDE_INTEGERS,
    ByReference,
    NoTable,
    Retry,
    WriteOut,
)
from wgfuse.compiler.frontend.state.heap import Facts, State
from wgfuse.compiler.frontend.values import (
    Access,
    Array,
    Conflict,
    Generator,
    Identity,
    Number,
    Ref,
    Reservation,
    Scalar,
    Scope,
    Specialisations,
    Storage,
    Stored,
    Suspended,
)
from wgfuse.compiler.frontend.wording import widening_text
from wgfuse.compiler.inputs import Word
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import result_type
from wgfuse.core.errors import CompileError, Location
from wgfuse.core.precision import Precision
from wgfuse.core.program import FaultSite

MAX_STEPS = 400_000
ATTEMPTS = 4  # All evaluations of one function together may take this many times `MAX_STEPS`.
MAX_NESTING = 100
MAX_TEXT = 2**20

NO_GROWING_TEXT = (
    "A kernel only picks among strings that are made at compile time. Keep the digits or codes in "
    "a list of integers, and build the text outside."
)


class Unreachable(Exception):
    """Control does not get past this point: it has returned, left a loop, or faulted."""


@dataclass
class Edge:
    """A path into a join. Its moves go at the end of `block`."""

    state: State
    block: list[ir.Statement]
    value: object = None
    known: Mapping[ir.Operand, bool] = field(default_factory=dict)  # The condition that led here.


@dataclass
class Region:
    label: ir.Label = field(default_factory=ir.Label)
    edges: list[Edge] = field(default_factory=list)


@dataclass
class CallFrame:
    """One call in progress."""

    scope: Scope
    node: ast.AST
    returns: Region | None = None
    loops: list[tuple[Region, Region]] = field(default_factory=list)  # For break, continue.
    consumer: Callable[[object], object] | None = None  # For yield.
    internal: bool = field(init=False)  # Whether this is wgfuse's own code, which messages omit.

    def __post_init__(self) -> None:
        module = self.scope.host.__module__ or ""
        like_a_users = "wgfuse.workloads.", "wgfuse.conformance."
        self.internal = module.startswith("wgfuse.") and not module.startswith(like_a_users)

    @property
    def yields(self) -> bool:
        node = self.scope.node
        return isinstance(node, ast.FunctionDef) and is_generator(node)

    def locate(self) -> Location:
        name = getattr(self.scope.node, "name", self.scope.host.__name__)
        return self.scope.file.locate(self.node, name)


@dataclass(frozen=True)
class Library:
    """What the evaluator knows of Python's and NumPy's own functions. Keys are their `id`s."""

    # Run at compile time, with the context as first argument.
    handlers: dict[int, Callable[..., Any]] = field(default_factory=dict)
    # Compiled in place of the original.
    stand_ins: dict[int, Callable[..., Any]] = field(default_factory=dict)
    # Those that may be given an iterator.
    consumers: set[int] = field(default_factory=set)
    # Those that only keep or inspect their arguments, which may then be `None` or a `Choice`.
    keepers: set[int] = field(default_factory=set)
    # By the receiver's class and the attribute's name. Methods are handlers or stand-ins.
    methods: dict[tuple[type, str], object] = field(default_factory=dict)
    properties: dict[tuple[type, str], Callable[..., Any]] = field(default_factory=dict)
    # By the name of a module that wgfuse does not import: registers its functions, given it.
    optional: dict[str, Callable[[Any], None]] = field(default_factory=dict)

    # Each gives the `Surrogate` for a live object, or None.
    surrogates: list[Callable[[object], object]] = field(default_factory=list)
    # By a surrogate's class: runs a NumPy function that is given one.
    adapters: dict[type, Callable[..., Any]] = field(default_factory=dict)

    def surrogate(self, value: object) -> object:
        found = (convert(value) for convert in self.surrogates)
        return next((each for each in found if each is not None), None)

    def take_in_imported(self) -> None:
        for name in [name for name in self.optional if name in sys.modules]:
            self.optional.pop(name)(sys.modules[name])


class Context(ABC):
    """One attempt at evaluating a function.

    Almost any operation in Python may run the user's code, through a special method, a property or
    a generator. The three abstract methods are the only way in which the lower layers do that, and
    `evaluator.Evaluator` supplies them.
    """

    def __init__(
        self, library: Library, decisions: frozenset[Hashable], precision: Precision, spent: int = 0
    ) -> None:
        """Earlier evaluations of the same function have `spent` so many steps."""
        self.library = library
        self.decisions = decisions
        self.formats = dtypes.Formats(precision, WIDE_INTEGERS in decisions)
        self.host = Host(library.surrogate, precision)
        self.state = State()
        self.block: list[ir.Statement] = []
        self.frames: list[CallFrame] = []
        self.regions: list[Region] = []
        # The calls, loops and unrolled passes that lead here.
        self.trail: tuple[Hashable, ...] = ()
        # For every run-time condition met so far, what would make it a constant.
        self.conditions: list[Specialisations] = []
        # For each loop, the numbers that an earlier evaluation found it to carry.
        self.carried: dict[Hashable, dict[Hashable, object]] = {}
        # The first name that each view was given, for what is loaded through it.
        self.view_names: dict[Array, str] = {}
        # The argument that each value was loaded from.
        self.words: dict[ir.Value, Word] = {}
        # The statements that stand for a capacity, or test it, until it is resolved.
        self.capacity_uses: dict[ir.Statement, tuple[Reservation, ir.Operand | None]] = {}
        # What a condition tells of choices if it is true, and if it is false.
        self.implied: dict[ir.Operand, tuple[Facts, Facts]] = {}
        self.boxed: set[Number] = set()  # Numbers that NumPy may hold as 0-d arrays.
        self.negated: set[ir.Operand] = set()  # The integers that a minus sign gave.
        self.functions: dict[FunctionType, None] = {}  # All that were inlined, in order.
        self.changed: set[Identity] = set()
        self.cached: dict[Identity, str] = {}  # What came from a function under `functools.cache`.
        # The run-time keys that have been read from each dict, and so are not new to it.
        self.keys_found: set[tuple[Ref, Number]] = set()
        self.write_out = next((each for each in decisions if isinstance(each, WriteOut)), None)
        self.by_reference = next((x for x in decisions if isinstance(x, ByReference)), None)
        self.copies: set[Hashable] = set()  # Decisions that would each end an alias, by a copy.
        self.rolled: set[Hashable] = set()  # Decisions that would each write a loop or a table out.
        self.attributes_unread = False  # Whether `EVERY_ATTRIBUTE` would add any to a table.
        self.tabled: dict[Identity, NoTable] = {}  # What is in a table, or has come from one.
        self.marks: dict[NoTable, Ref] = {}  # For each table, an alias of its items.
        self.picked: dict[Ref, Callable[[], Scalar]] = {}  # The serials of objects from tables.
        self.serials: dict[int, tuple[int, object]] = {}  # By an object's `id`.
        self.speculated = False  # Whether `WriteOut` would have done anything differently.
        # Whether a workgroup may share a row. The library then takes its parallel algorithms, which
        # run anywhere, but do more work and take longer to compile.
        self.teams = True
        self.watches_range = WATCH_RANGE in decisions
        self.texts: set[str] = set()  # The strings that the program has made.
        self.recursions = 0
        self.steps = 0
        self._most_steps = min(MAX_STEPS, ATTEMPTS * MAX_STEPS - spent)
        self._limit = MAX_STEPS if self._most_steps == MAX_STEPS else ATTEMPTS * MAX_STEPS
        # The blocks that are being emitted into, each with whether it is the body of a loop.
        self._open: list[tuple[list[ir.Statement], bool]] = [(self.block, False)]
        self._remembered: dict[Hashable, tuple[object, ir.Statement, set[ir.Memory]]] = {}

    # Calls into the evaluator

    @abstractmethod
    def call(self, function: object, args: Sequence[object], kwargs: dict[str, object]) -> object:
        """Evaluates `function(*args, **kwargs)`."""

    @abstractmethod
    def apply(self, op: ast.AST, *operands: object) -> object:
        """Evaluates a unary or binary operator, or one comparison."""

    @abstractmethod
    def run_generator(
        self, generator: Generator | Suspended, body: Callable[[object], object], unroll: bool
    ) -> None:
        """Evaluates `body` for each item of a comprehension or of a generator function."""

    # Emitting

    def step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > self._most_steps:
            raise self._error(
                f"This function is too large to compile: it takes over {self._limit:,} steps once "
                "its calls, and its loops over lists, are written out.",
                "Keep long sequences of numbers in NumPy arrays, and loop over those.",
            )

    def text(self, made: str) -> str:
        """A string that the program has made."""
        if len(made) > MAX_TEXT:
            self.refuse(f"This makes a string of over {MAX_TEXT:,} characters.", NO_GROWING_TEXT)
        self.texts.add(made)
        return made

    def emit(self, statement: ir.Statement) -> None:
        self.step()
        self.block.append(statement)

    def op(self, name: str, *args: ir.Operand) -> ir.Value:
        result = ir.Value(result_type(name, args))
        self.emit(ir.Let(result, name, args))
        return result

    def load(self, memory: ir.Memory, type: ir.Type, index: ir.Operand = ir.ZERO) -> ir.Value:
        result = ir.Value(type)
        self.emit(ir.Load(result, memory, index))
        return result

    def store(self, memory: ir.Memory, value: ir.Operand, index: ir.Operand = ir.ZERO) -> None:
        self.emit(ir.Store(memory, index, value))

    @contextmanager
    def inside(self, block: list[ir.Statement], repeats: bool = False) -> Iterator[None]:
        """Emits into `block` for a while. With `repeats`, that is the body of a loop."""
        outer, self.block = self.block, block
        self._open.append((block, repeats))
        try:
            if len(self._open) > MAX_NESTING + 1:
                self.refuse(
                    f"Branches, loops and calls are nested over {MAX_NESTING} deep here.",
                    "Join conditions with `and`, or leave early with `return` or `continue`.",
                )
            yield
        finally:
            self.block = outer
            self._open.pop()

    def remember(self, key: Hashable, value: object, sources: Iterable[Array]) -> None:
        """Notes something about the code just emitted, which holds until a source is changed."""
        if self.block:
            self._remembered[key] = value, self.block[-1], {it.storage.memory for it in sources}

    def recall(self, key: Hashable) -> Any:
        """What was remembered, if every path here has run that code and it still holds."""
        if key not in self._remembered:
            return None
        value, mark, sources = self._remembered[key]
        for block, repeats in reversed(self._open):
            for statement in reversed(block):
                if statement is mark:
                    return value
                if not sources.isdisjoint(ir.written([statement])):
                    return None
            if repeats:  # The rest of the body, which is yet to come, may change a source.
                break
        return None

    @contextmanager
    def trial(self) -> Iterator[list[ir.Statement]]:
        """Evaluates for a while with no lasting effect, and collects the code that this emits."""
        state, depth, trail, code = self.state, len(self.frames), self.trail, list[ir.Statement]()
        marks = [len(each.edges) for each in self.regions]
        self.state = state.fork()
        with suppress(Unreachable), self.inside(code):
            yield code
        for each, mark in zip(self.regions, marks, strict=True):
            del each.edges[mark:]
        del self.frames[depth:]
        self.state, self.trail = state, trail

    @contextmanager
    def copying(self) -> Iterator[None]:
        """For a while, paths that meet give one array or object, not a choice between them."""
        decision, self.by_reference = self.by_reference, None
        try:
            yield
        finally:
            self.by_reference = decision

    # Errors at run time

    def check(self, failed: ir.Operand, exception: type[BaseException], message: str) -> None:
        self.emit(ir.Check(failed, FaultSite(exception, message, self.location())))

    def fault(self, exception: type[BaseException], message: str) -> NoReturn:
        """Raises in the kernel if a thread gets here, as Python would."""
        self.check(ir.TRUE, exception, message)
        raise Unreachable

    # Errors at compile time

    def calls(self, innermost: bool = False) -> list[Location]:
        frames = [frame for frame in self.frames if not frame.internal]
        places = [frame.locate() for frame in (frames[-1:] if innermost else frames)]
        # A comprehension or a lambda adds a frame, but says nothing new if it shares the line.
        return [
            place
            for place, inner in itertools.zip_longest(places, places[1:])
            if inner is None or (inner.file, inner.line) != (place.file, place.line)
        ]

    @property
    def in_own_formula(self) -> bool:
        """Whether this is an operator in wgfuse's own code, where floats never raise."""
        frame = self.frames[-1] if self.frames else None
        return bool(frame and frame.internal and isinstance(frame.node, ast.BinOp | ast.AugAssign))

    def location(self) -> Location | None:
        """The place in the user's code that is being evaluated."""
        calls = self.calls(innermost=True)
        return calls[0] if calls else None

    def line(self) -> int:
        return place.line if (place := self.location()) else 0

    def refuse(
        self, problem: str, hint: str = "", specialisations: Specialisations = None
    ) -> NoReturn:
        """Starts again with any decision that might help, and otherwise raises `CompileError`."""
        self.retry_with(specialisations)
        self._try_writing_out()
        if self.write_out:
            raise self.write_out.error
        error = self.by_reference.error if self.by_reference else self._error(problem, hint)
        raise Retry(frozenset([WriteOut(error)])) if self.speculated else error

    def refuse_alias(self, problem: str, hint: str) -> NoReturn:
        """Refuses what depends on whether two things are one, unless that can be kept track of."""
        self._try_writing_out()
        self.retry_with(frozenset(self.copies))
        if not any(isinstance(each, ByReference | WriteOut) for each in self.decisions):
            raise Retry(frozenset([ByReference(self._error(problem, hint))]))
        self.refuse(problem, hint)

    def give_up(self, problem: str, hint: str = "") -> NoReturn:
        """Refuses what no decision could mend, unless writing out shows that it never runs."""
        self._try_writing_out()
        raise self._error(problem, hint)

    def _try_writing_out(self) -> None:
        if self.attributes_unread:
            self.retry_with(frozenset([EVERY_ATTRIBUTE]))
        self.retry_with(frozenset(self.rolled))

    def _error(self, problem: str, hint: str) -> CompileError:
        hint = hint or "Correct this, or compute it outside the function and pass it in."
        return CompileError(problem, hint, self.calls())

    def retry_with(self, specialisations: Specialisations) -> None:
        """Starts again with these decisions taken, unless they all have been."""
        if specialisations and specialisations - self.decisions:
            raise Retry(specialisations)

    # Mutable things

    def new(self, cls: type, contents: Mapping[Hashable, object] | Stored) -> Ref:
        ref = Ref(cls)
        self.state.heap[ref] = contents
        return ref

    def contents(self, ref: Ref) -> Mapping[Hashable, object]:
        """The entries of a dict, the attributes of an object, or the variables of a scope."""
        contents = self.held(ref)
        assert not isinstance(contents, Stored)
        return contents

    def held(self, ref: Ref) -> Mapping[Hashable, object] | Stored:
        """The contents of any `Ref`, which for a list may be stored in memory."""
        self.note_read(ref)
        contents = self.state.contents(ref)
        if isinstance(contents, Conflict):
            self.refuse(f"This {ref.cls.__name__} {contents.problem}.", *contents.advice)
        return contents

    def replace(self, ref: Ref, contents: Mapping[Hashable, object] | Stored) -> None:
        self.note_write(ref)
        self.state.heap[ref] = contents

    def note_read(self, identity: Identity, items: bool = False) -> None:
        """Refuses a read of something stale. With `items`, it is a column of a stored list."""
        line = self.state.aliasing.stale.get(identity)
        if line is None:
            return
        if items:
            problem = (
                f"Line {line} may change an item of this list. The list is long, or its length "
                "depends on the data, so a kernel holds copies of its items."
            )
            hint = "Put copies in the list. To change an item, change a copy and put that back."
        else:
            noun = _noun(identity)
            problem = (
                f"This {noun} may or may not be the one that line {line} changes: that depends on "
                "the path taken."
            )
            hint = f"Give each name, and each place in a list, its own {noun}: copy it there."
        self.refuse_alias(problem, hint)

    def note_write(self, identity: Identity, listed: bool = False) -> None:
        """Refuses a write to what rows share, and makes the target's possible aliases stale.

        With `listed`, the target is a row of a list of lists, which takes numbers of any class.
        """
        self.note_read(identity)
        noun = _noun(identity)
        for each in (identity, *self.state.aliasing.of(identity)):
            access = _access(each)
            self.changed.add(each)
            if each in self.tabled:
                raise Retry(frozenset([self.tabled[each]]))
            if each in self.cached:
                self.refuse(
                    f"This changes {'an' if noun == 'array' else 'a'} {noun} that "
                    f"`{self.cached[each]}` keeps in its cache, and would return to later calls.",
                    "Make a copy of what it returns, and change that.",
                )
            if isinstance(each, Storage) and access is Access.BORROWED:
                raise Retry(frozenset([each.copy_decision]))
            if access is Access.SHARED or (access is Access.OUTPUT and each is not identity):
                self.refuse(
                    f"This changes {'an' if noun == 'array' else 'a'} {noun} that "
                    f"{'is' if each is identity else 'may be'} shared by all rows, and rows run "
                    "at the same time.",
                    "Make a copy inside the function, and change that.",
                )
        if isinstance(identity, Storage) and not listed and dtypes.narrower(identity.elements):
            self.refuse(
                f"This array holds {widening_text(identity.elements)}, so what a store does is not "
                "known.",
                "Create it with `dtype=float`, or from numbers that start as floats, such as 0.0."
                if identity.type.floating
                else "Create it with a `dtype`.",
            )
        if others := self.state.aliasing.of(identity):
            self.state.aliasing = self.state.aliasing.with_stale(others, self.line())


def _noun(identity: Identity) -> str:
    return "array" if isinstance(identity, Storage) else identity.cls.__name__


def _access(identity: Identity) -> Access:
    if isinstance(identity, Storage):
        return identity.access
    return Access.PRIVATE if identity.shared is None else Access.SHARED
