"""The `match` statement, for values, sequences, alternatives and captures."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.operations import comparisons, lists, operators
from wgfuse.compiler.frontend.state import names
from wgfuse.compiler.frontend.state.context import Context, Region
from wgfuse.compiler.frontend.syntax import expressions
from wgfuse.compiler.frontend.values import Array, Choice, Range, Record, is_sequence

Then = Callable[[], object]


def match(cx: Context, node: ast.Match, run: Callable[[Sequence[ast.stmt]], None]) -> None:
    """`run` evaluates the body of a case."""
    subject = expressions.evaluate(cx, node.subject)

    def whole(done: Region) -> None:
        for case in node.cases:

            def taken(case: ast.match_case = case) -> None:
                run(case.body)
                control.leave(cx, done)

            def guarded(case: ast.match_case = case, taken: Then = taken) -> None:
                holds = case.guard is None or expressions.test(cx, case.guard)
                control.branch(cx, holds, taken, lambda: None)

            _try(cx, case.pattern, subject, guarded)

    control.region(cx, whole)


def _try(cx: Context, pattern: ast.pattern, subject: object, then: Then) -> None:
    """Goes on to `then` if the subject fits, with the pattern's names bound."""
    cx.frames[-1].node = pattern
    if isinstance(pattern, ast.MatchAs):

        def bind() -> None:
            if pattern.name:
                names.write(cx, pattern.name, subject)
            then()

        if pattern.pattern:
            _try(cx, pattern.pattern, subject, bind)
        else:
            bind()
    elif isinstance(pattern, ast.MatchSequence) and isinstance(subject, Choice):
        choices.over(cx, lambda option: _try(cx, pattern, option, then), subject)
    elif isinstance(pattern, ast.MatchSequence):
        _sequence(cx, pattern.patterns, subject, then)
    else:
        control.branch(cx, comparisons.truth(cx, _fits(cx, pattern, subject)), then, lambda: None)


def _sequence(cx: Context, inner: Sequence[ast.pattern], subject: object, then: Then) -> None:
    listed = isinstance(subject, Range | Record) or (isinstance(subject, Array) and subject.listed)
    if listed or any(isinstance(pattern, ast.MatchStar) for pattern in inner):
        expressions.unsupported(cx, cx.frames[-1].node)
    if not is_sequence(subject) or len(items := lists.written_out(cx, subject)) != len(inner):
        return

    def from_item(i: int) -> None:
        if i == len(items):
            then()
        else:
            _try(cx, inner[i], items[i], lambda: from_item(i + 1))

    from_item(0)


def _fits(cx: Context, pattern: ast.pattern, subject: object) -> object:
    match pattern:
        case ast.MatchValue(value):
            return operators.apply(cx, ast.Eq(), subject, expressions.evaluate(cx, value))
        case ast.MatchSingleton(value):
            return operators.apply(cx, ast.Is(), subject, value)
        case ast.MatchOr(options):
            found: object = False
            for option in options:
                found = operators.apply(cx, ast.BitOr(), found, _fits(cx, option, subject))
            return found
    expressions.unsupported(cx, pattern)
