"""Runs a template that came with a model, and so from a stranger.

Jinja's sandbox keeps it from Python's internals, but not from looping for ever or filling the
memory. So each loop, call, filter and growing operator here reports to a `Budget`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import GeneratorType
from typing import Any

from jinja2 import Environment, Template, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.nodes import EvalContext
from jinja2.runtime import Context, Macro, Undefined
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from wgfuse.llm.text.budget import MULTIPLYING, Budget

BUDGET: ContextVar[Budget] = ContextVar("budget")


class Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"+", "*", "**", "%"})

    def __init__(self, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        # The optimiser would work out constants while compiling, when there is no budget.
        super().__init__(optimized=False, **options)
        self.filters = {
            name: _charged(name, it) for name, it in {**self.filters, **filters}.items()
        }
        self.filters |= {f"budget {name}": _hook(name) for name in ("paced", "made", "written")}
        self.globals["namespace"] = _Namespace
        del self.globals["lipsum"]

    def prepare(self, tree: nodes.Template) -> Template:
        return self.from_string(_Metering().visit(tree).set_environment(self))

    def run(self, template: Template, variables: Mapping[str, Any]) -> str:
        previous = BUDGET.set(Budget([dict(variables)]))
        try:
            return template.render(variables)
        finally:
            BUDGET.reset(previous)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        budget = BUDGET.get()
        budget.precheck(operator, left, [right])
        return budget.made(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        budget = BUDGET.get()
        method = getattr(function, "__wrapped__", function)  # Jinja wraps `str.format`.
        name = getattr(method, "__name__", "")
        if name == "join":
            args = tuple(map(_settled, args))
        # Jinja passes the variables of loops and blocks along with every call.
        named = [it for key, it in kwargs.items() if key not in ("_loop_vars", "_block_vars")]
        if isinstance(function, Macro) and (function.catch_varargs or function.catch_kwargs):
            budget.made([*args, *named])
        budget.precheck(name, getattr(method, "__self__", ""), [*args, *named])
        return budget.made(super().call(context, function, *args, **kwargs))

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        """Jinja would print nothing and carry on."""
        if attribute.startswith("_"):
            raise SecurityError(f"it reads the attribute {attribute!r}")
        return super().unsafe_undefined(obj, attribute)


class _Namespace(Namespace):
    """It can grow after it was charged for, so it does not print what it holds."""

    def __repr__(self) -> str:
        return "<Namespace>"

    def __getattribute__(self, name: str) -> Any:
        """Python and Jinja look up such names for themselves, and would call what they found."""
        if name.startswith("__") and name != "__class__":
            raise AttributeError(name)
        return super().__getattribute__(name)


class _Metering(NodeTransformer):
    """Adds hooks where Jinja has none: to loops, output, `~`, slices and literals."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("paced", node.iter)
        elif isinstance(node, nodes.Output):
            node.nodes = [_through("written", part) for part in node.nodes]
        elif isinstance(node, nodes.Concat):
            node.nodes = [_through("made", part) for part in node.nodes]
            return _through("made", node)
        elif isinstance(node, nodes.List | nodes.Dict) or (
            isinstance(node, nodes.Tuple) and node.ctx == "load"
        ):
            return _through("made", node)
        return node


def _through(hook: str, value: nodes.Node) -> nodes.Expr:
    return nodes.Filter(value, f"budget {hook}", [], [], None, None, lineno=value.lineno)


def _hook(name: str) -> Callable[..., Any]:
    @pass_context  # Which keeps Jinja from calling it while compiling.
    def hook(context: Context, value: Any) -> Any:
        return getattr(BUDGET.get(), name)(value)

    return hook


def _charged(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def charged(*args: Any, **kwargs: Any) -> Any:
        budget = BUDGET.get()
        at = int(isinstance(args[0], Context | EvalContext | Environment))
        subject, rest = args[at], args[at + 1 :]
        if name in MULTIPLYING:
            subject = _settled(subject)
        elif name == "sum":  # Of lists, it takes quadratic time.
            subject = budget.paced(subject)
        budget.precheck("%" if name == "format" else name, subject, [*rest, *kwargs.values()])
        result = function(*args[:at], subject, *rest, **kwargs)
        if isinstance(result, GeneratorType):
            return (budget.made(item) for item in result)
        return budget.made(result)

    return charged


def _settled(value: Any) -> Any:
    """An iterator has no size until it is a list."""
    return list(value) if isinstance(value, Iterator) else value
