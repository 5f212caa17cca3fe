"""Comprehensions and generator functions. Their loops run where their items are consumed."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wgfuse.compiler.frontend.flow import control
from wgfuse.compiler.frontend.operations import iteration
from wgfuse.compiler.frontend.state.context import CallFrame, Context
from wgfuse.compiler.frontend.syntax import calls, expressions, statements
from wgfuse.compiler.frontend.values import Generator, Scope, Suspended


def resume(cx: Context, call: Suspended, body: Callable[[object], object]) -> None:
    """Runs a generator function, with `body` in the place of each `yield`."""
    callers = list(cx.frames)

    def consume(item: object) -> None:
        inner, trail = cx.frames, cx.trail
        cx.frames, cx.trail = list(callers), (*trail, inner[-1].node)
        try:
            body(item)
        finally:
            cx.frames, cx.trail = inner, trail

    calls.run(cx, call.scope, dict(call.variables), consume)


@contextmanager
def _within(cx: Context, frame: CallFrame) -> Iterator[None]:
    cx.frames.append(frame)
    yield
    cx.frames.pop()


def generate(
    cx: Context, generator: Generator, body: Callable[[object], object], unroll: bool
) -> None:
    """Runs a comprehension's clauses as nested loops, with `body` innermost."""
    node, outer = generator.node, generator.scope
    trail = cx.trail
    scope = Scope(node=node, file=outer.file, host=outer.host, parent=outer, trail=(*trail, node))
    cx.state.heap[scope] = {}
    frame = CallFrame(scope, node)

    def clause(depth: int) -> None:
        if depth == len(node.generators):
            with _within(cx, frame):
                if isinstance(node, ast.DictComp):
                    item: object = tuple(
                        expressions.evaluate(cx, e) for e in (node.key, node.value)
                    )
                else:
                    item = expressions.evaluate(cx, node.elt)
            body(item)
            return
        this = node.generators[depth]

        def filtered(tests: list[ast.expr]) -> None:
            if not tests:
                clause(depth + 1)
                return
            with _within(cx, frame):
                condition = expressions.test(cx, tests[0])
            control.branch(cx, condition, lambda: filtered(tests[1:]), lambda: None)

        def one(item: object) -> None:
            with _within(cx, frame):
                statements.assign(cx, this.target, item)
            filtered(this.ifs)

        with _within(cx, frame):
            source = expressions.iterable(cx, this.iter) if depth else generator.source
        cx.trail = (*cx.trail, this)
        iteration.for_each(cx, source, one, unroll)

    clause(0)
    cx.trail = trail
    if not scope.captured:
        del cx.state.heap[scope]
