"""The context in which a function is evaluated, with every layer joined to it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from wgfuse.compiler.frontend.operations import operators
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.syntax import calls, generators
from wgfuse.compiler.frontend.values import Generator, Suspended


class Evaluator(Context):
    def call(self, function: object, args: Sequence[object], kwargs: dict[str, object]) -> object:
        return calls.call(self, function, args, kwargs)

    def apply(self, op: ast.AST, *operands: object) -> object:
        return operators.apply(self, op, *operands)

    def run_generator(
        self, generator: Generator | Suspended, body: Callable[[object], object], unroll: bool
    ) -> None:
        if isinstance(generator, Generator):
            generators.generate(self, generator, body, unroll)
        else:
            generators.resume(self, generator, body)
