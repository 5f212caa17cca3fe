"""The decisions that change how a function is evaluated.

The evaluator first assumes the cheapest case: that no argument needs to be a constant, that no loop
needs unrolling, and that integers fit in 32 bits. Where an assumption fails, it raises `Retry` with
the decisions that might help, and starts again with those taken. A decision is any hashable value.
Besides those below, an argument's `Word` stands for the decision to specialise on its value.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass

from wgfuse.core.errors import CompileError

COPY_ROWS = "copy rows"  # The decision to give each thread a private copy of its row.
COPY_LISTS = "copy lists"  # The decision that an array made from a shared list is a copy.
COPY_PAYLOADS = "copy payloads"  # The decision to part an object from aliases on other paths.
FLOAT_ROWS = "float rows"  # The decision to keep lists of lists as floats, even if they start as 0.
MIXED_ROWS = "mixed rows"  # The decision that lists of lists of floats may hold integers too.
EVERY_ATTRIBUTE = "every attribute"  # The decision to put all of an object in a table.
WIDE_INTEGERS = "wide integers"  # The decision to hold int64 in 64 bits.
BROADCASTS = "broadcasts"  # The decision that a vector's length may turn out to be 1, and stretch.
IN_ORDER = "in order"  # The decision not to guess that the passes of a loop are independent.
WATCH_RANGE = "watch range"  # The decision to fault when a float leaves float32's range.

# The decision to compile the function behind each cache, whatever the cache holds by now.
WITHOUT_CACHES = "without caches"


class Retry(Exception):
    """Evaluation must start again, with more decisions taken."""

    def __init__(self, decisions: frozenset[Hashable]) -> None:
        self.decisions = decisions


@dataclass(frozen=True, eq=False)
class WriteOut:
    """The decision to settle all structure at compile time, by peeling and unrolling loops.

    It is the last resort where leaving lengths and choices to the kernel led to `error`.
    """

    error: CompileError


@dataclass(frozen=True, eq=False)
class ByReference:
    """The decision that where paths meet with different objects, the kernel notes which it was.

    Each use then branches on that, so it is taken only where copying them led to `error`.
    """

    error: CompileError


@dataclass(frozen=True)
class NoTable:
    """The decision that the many values which are read at one place are each kept by itself."""

    place: tuple[ast.AST, ...]


def decision_at(kind: str, trail: tuple[Hashable, ...]) -> Hashable:
    """A decision about one place in the program, which holds on every pass of the loops round it.

    To "peel" a loop is to write its first pass out, which helps where a variable starts as `None`
    or 0. If that is not enough, a short loop can be unrolled.
    """
    return kind, *(step for step in trail if not isinstance(step, int))
