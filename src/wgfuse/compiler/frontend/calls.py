"""Calls. The user's functions are inlined; Python's and NumPy's are looked up in the library."""

from __future__ import annotations

import ast
import functools
import inspect
import re
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any, NoReturn

from wgfuse.compiler.frontend import control, expressions, names, objects, source, statements
from wgfuse.compiler.frontend.context import Context, Frame
from wgfuse.compiler.frontend.values import Closure, Method, Scope, class_of, describe

MAX_CALL_DEPTH = 40
PASS_RANDOM = "Pass `wgfuse.Random(seed)` as an argument, and draw from that."

# Their functions are never compiled from source: an error deep inside would help nobody.
_FOREIGN = sys.stdlib_module_names | {"jax", "numpy", "pandas", "scipy", "torch"}

_signature = functools.cache(inspect.signature)


def unwrap(function: object) -> object:
    """The plain function inside a fused one."""
    return function.__wrapped__ if hasattr(type(function), "_wgfuse_fused") else function  # type: ignore[attr-defined]


def consumes(cx: Context, function: object) -> bool:
    """Whether `function` uses up an iterator that it is given, and never keeps it."""
    return (
        id(function.function if isinstance(function, Method) else function) in cx.library.consumers
    )


def call(
    cx: Context, function: object, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    function = unwrap(function)
    cx.library.take_in_imported()
    if handler := cx.library.handlers.get(id(function)):
        _check_arguments(cx, function, handler, [cx, *args], kwargs)
        return handler(cx, *args, **kwargs)
    if stand_in := cx.library.stand_ins.get(id(function)):
        _check_arguments(cx, function, stand_in, args, kwargs)
        function = stand_in
    if isinstance(function, Method):
        return call(cx, function.function, [function.receiver, *args], kwargs)
    if isinstance(function, Closure):
        outer = function.scope
        scope = _scope(cx, function.node, outer.file, outer.host, outer)
        return _inline(cx, scope, function.node, dict(function.defaults), args, kwargs)
    if isinstance(function, functools.partial):
        cx.host.adopt(function.keywords)  # They can be changed, so they need a guard.
        keywords = {name: cx.host.adopt(value) for name, value in function.keywords.items()}
        first = map(cx.host.adopt, function.args)
        return call(cx, function.func, [*first, *args], keywords | kwargs)
    if not callable(function) and not _has_call(function):
        cx.refuse(f"This calls {describe(function)}, which is not a function.")
    if _module(function).partition(".")[0] in _FOREIGN:
        unsupported(cx, function)
    if isinstance(function, MethodType):
        return call(cx, function.__func__, [cx.host.adopt(function.__self__), *args], kwargs)
    if isinstance(function, FunctionType):
        return _call_live(cx, function, args, kwargs)
    if isinstance(function, type):
        return objects.construct(cx, function, args, kwargs)
    if not _has_call(function):
        unsupported(cx, function)
    return call(cx, objects.get_attribute(cx, function, "__call__"), args, kwargs)


def _has_call(value: object) -> bool:
    return any(isinstance(vars(c).get("__call__"), FunctionType) for c in class_of(value).__mro__)


def _module(function: object) -> str:
    if isinstance(function, FunctionType):
        return function.__module__ or "__main__"
    owner = getattr(function, "__self__", None)
    return getattr(function, "__module__", None) or type(owner or function).__module__


def _title(function: object) -> str:
    module = re.sub(r"^_(?!_)", "", _module(function))  # `_random` is `random`.
    name = getattr(function, "__name__", type(function).__name__)
    if module.startswith("numpy"):
        return ".".join(["np", *module.split(".")[1:2], name])
    return (
        name if module in ("builtins", "io") or module.startswith("wgfuse") else f"{module}.{name}"
    )


def hint_for(function: object) -> str:
    if "random" in _module(function):
        return PASS_RANDOM
    if function is super:
        return "Name the base class, as in `Base.method(self, ...)`."
    if function is print or function is breakpoint:
        return "Remove it, or call the function as plain Python to debug it."
    return "Write it out with loops, arithmetic and `math`, or compute it outside and pass it in."


def unsupported(cx: Context, function: object) -> NoReturn:
    cx.refuse(f"`{_title(function)}` is not supported in a kernel.", hint_for(function))


def _check_arguments(
    cx: Context,
    function: object,
    implementation: Callable[..., Any],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> None:
    try:
        _signature(implementation).bind(*args, **kwargs)
    except TypeError as error:
        cx.refuse(f"This call of `{_title(function)}` is not supported in a kernel: {error}.")


def _call_live(
    cx: Context, function: FunctionType, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    try:
        file, node = source.find(function)
    except source.SourceError as error:
        cx.refuse(*error.args)
    code, given = function.__code__, function.__defaults__
    cx.host.guards[id(function), "definition"] = lambda: (
        function.__code__ is code and function.__defaults__ is given
    )
    if function.__kwdefaults__:
        cx.host.adopt(function.__kwdefaults__)
        cx.host.watch((id(function), "keywords"), lambda: function.__kwdefaults__)
    positional = [arg.arg for arg in node.args.posonlyargs + node.args.args]
    live = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    live |= function.__kwdefaults__ or {}
    defaults = {name: cx.host.adopt(value) for name, value in live.items()}
    return _inline(cx, _scope(cx, node, file, function, None), node, defaults, args, kwargs)


def _scope(
    cx: Context,
    node: source.FunctionNode,
    file: source.File,
    host: FunctionType,
    parent: Scope | None,
) -> Scope:
    site = cx.frames[-1].node if cx.frames else None
    return Scope(node=node, file=file, host=host, parent=parent, trail=(*cx.trail, site, node))


def _inline(
    cx: Context,
    scope: Scope,
    node: source.FunctionNode,
    defaults: Mapping[str, object],
    args: Sequence[object],
    kwargs: dict[str, object],
) -> object:
    if len(cx.frames) >= MAX_CALL_DEPTH:
        del cx.frames[3:-1]
        cx.refuse(
            f"Calls are nested over {MAX_CALL_DEPTH} deep. A kernel has no stack, so recursion "
            "must end at compile time.",
            "Rewrite the recursion as a loop.",
        )
    outermost = all(frame.internal for frame in cx.frames)
    frame, trail = Frame(scope, node), cx.trail
    try:
        variables = _bind(cx, node.args, defaults, args, dict(kwargs))
    except TypeError as error:
        if outermost:
            cx.frames.append(frame)
        cx.refuse(f"`{getattr(node, 'name', 'lambda')}` {error}.")
    cx.frames.append(frame)
    cx.trail = scope.trail
    if culprit := source.first_unsupported(node):
        frame.node = culprit
        statements.unsupported(cx, culprit)

    def body(returns: control.Region) -> object:
        frame.returns = returns
        cx.state.heap[scope] = {}
        for name, value in variables.items():
            names.write(cx, name, value)
        if isinstance(node, ast.Lambda):
            return expressions.evaluate(cx, node.body)
        statements.run(cx, node.body)
        return None

    result = control.region(cx, body, discard=scope)
    frame.node = node
    names.usable(cx, result, f"What `{getattr(node, 'name', 'lambda')}` returns")
    cx.frames.pop()
    cx.trail = trail
    return result


def _bind(
    cx: Context,
    parameters: ast.arguments,
    defaults: Mapping[str, object],
    args: Sequence[object],
    kwargs: dict[str, object],
) -> dict[str, object]:
    positional = [arg.arg for arg in parameters.posonlyargs + parameters.args]
    bound = dict(zip(positional, args, strict=False))
    if parameters.vararg:
        bound[parameters.vararg.arg] = tuple(args[len(positional) :])
    elif len(args) > len(positional):
        raise TypeError(f"got {len(args)} positional arguments, and takes {len(positional)}")
    for name in [arg.arg for arg in parameters.args + parameters.kwonlyargs]:
        if name in kwargs:
            if name in bound:
                raise TypeError(f"got two values for `{name}`")
            bound[name] = kwargs.pop(name)
    if parameters.kwarg:
        bound[parameters.kwarg.arg] = cx.new(dict, dict[Hashable, object](kwargs.items()))
    elif kwargs:
        raise TypeError(f"has no argument `{next(iter(kwargs))}`")
    for name in positional + [arg.arg for arg in parameters.kwonlyargs]:
        if name not in bound and name not in defaults:
            raise TypeError(f"is missing its argument `{name}`")
    return {**defaults, **bound}


def closure(cx: Context, node: source.FunctionNode) -> Closure:
    """The value of a `lambda`, or of a `def` inside a function."""
    args = node.args
    positional = [arg.arg for arg in args.posonlyargs + args.args]
    given = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip([arg.arg for arg in args.kwonlyargs], args.kw_defaults, strict=True),
    ]
    defaults = tuple((name, expressions.evaluate(cx, value)) for name, value in given if value)
    scope: Scope | None = cx.frames[-1].scope
    while scope:
        scope.captured = True
        scope = scope.parent
    return Closure(node, cx.frames[-1].scope, defaults)
