"""Calls. The user's functions are inlined; Python's and NumPy's are looked up in the library."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.compiler.frontend import source
from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.item_layouts import RecordLayout
from wgfuse.compiler.frontend.live import hints, introspection
from wgfuse.compiler.frontend.operations import lists, objects
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import CallFrame, Context, Region
from wgfuse.compiler.frontend.syntax import caches, expressions, statements
from wgfuse.compiler.frontend.values import (
    BoundMethod,
    Choice,
    Closure,
    Number,
    Record,
    Ref,
    Scope,
    Stored,
    Suspended,
    class_of,
    is_sequence,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.core.random import Random

MAX_CALL_DEPTH = 40
MAX_RECURSIONS = 4_000


# The built-ins that a class can answer with a special method.
_SPECIAL = {id(each): f"__{each.__name__}__" for each in (abs, float, int, len, reversed, round)}

# Where these give a kernel a number, they give NumPy an array with no dimensions.
_BOXING = {id(np.where), id(np.squeeze), id(np.ndarray.squeeze)}


def call(
    cx: Context, function: object, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    if introspection.unwrap(function) is not function:
        cx.host.watch(function, ("wrapped",), introspection.unwrap)
    if type(function) is introspection.CACHED:
        plain = introspection.unwrap(function)
        return caches.call(cx, function, args, kwargs, lambda: call(cx, plain, args, kwargs))
    function = introspection.unwrap(function)
    if isinstance(function, Choice):
        return choices.over(cx, lambda option: call(cx, option, args, kwargs), function)
    if function is None:
        protocols.not_set(cx, "a call")
    cx.library.take_in_imported()
    if id(function) in _SPECIAL and args and not kwargs:
        result = protocols.attempt(cx, args[0], _SPECIAL[id(function)], *args[1:])
        if result is not NotImplemented:
            return result
    handler = cx.library.handlers.get(id(function))
    given = (*args, *kwargs.values())
    if handler and id(function) not in cx.library.keepers and choices.find(given):

        def chosen(*values: object) -> object:
            named = dict(zip(kwargs, values[len(args) :], strict=True))
            return call(cx, function, values[: len(args)], named)

        return choices.over(cx, chosen, *given)
    if _is_numpys(function) and (adapter := adapter_for(cx, given)):
        return adapter(cx, function, args, kwargs)
    if handler:
        _check_arguments(cx, function, handler, 1 + len(args), kwargs)
        result = handler(cx, *args, **kwargs)
        boxes = id(function) in _BOXING and bool(cx.frames) and not cx.frames[-1].internal
        return boxed(cx, result) if boxes else result
    if stand_in := cx.library.stand_ins.get(id(function)):
        _check_arguments(cx, function, stand_in, len(args), kwargs)
        function = stand_in
    if isinstance(function, BoundMethod):
        if introspection.is_fused(function.receiver):
            cx.give_up(
                f"`.{hints.title(function.function)}` cannot be called inside a kernel.",
                "Call the function itself, in a loop.",
            )
        return call(cx, function.function, [function.receiver, *args], kwargs)
    if isinstance(function, Closure):
        outer = function.scope
        scope = _scope(cx, function.node, outer.file, outer.host, outer)
        return _inline(cx, scope, function.node, dict(function.defaults), args, kwargs)
    if isinstance(function, functools.partial):
        cx.host.watch(function, ("partial",), operator.attrgetter("func", "args", "keywords"))
        cx.host.adopt(function.keywords)  # They can be changed, so they need a guard.
        keywords = {name: cx.host.adopt(value) for name, value in function.keywords.items()}
        first = map(cx.host.adopt, function.args)
        return call(cx, function.func, [*first, *args], keywords | kwargs)
    if not callable(function) and not _has_call(function):
        cx.refuse(f"This calls {describe(function)}, which is not a function.", "Is a `*` missing?")
    if (
        introspection.generated(function)
        and function.__name__ == "__init__"
        and isinstance(args[0], Ref)
    ):
        objects.initialise(cx, args[0], function, args[1:], kwargs)
        return None
    if function is Random or (
        introspection.is_foreign(function) and function is not SimpleNamespace
    ):
        objects.unsupported(cx, function)
    if isinstance(function, MethodType):
        return call(cx, function.__func__, [cx.host.adopt(function.__self__), *args], kwargs)
    if isinstance(function, FunctionType):
        return _call_live(cx, function, args, kwargs)
    if isinstance(function, type):
        return objects.construct(cx, function, args, kwargs)
    if not _has_call(function):
        objects.unsupported(cx, function)
    return call(cx, objects.get_attribute(cx, function, "__call__"), args, kwargs)


def boxed(cx: Context, value: object) -> object:
    """Notes that a number stands for an array with no dimensions."""
    if not isinstance(value, Number):
        return value
    cx.boxed.add(own := dataclasses.replace(value))
    return own


def _is_numpys(function: object) -> bool:
    owner = getattr(function, "__objclass__", function) if callable(function) else None
    return owner is not None and introspection.module_of(owner).startswith(("numpy", "scipy"))


def adapter_for(cx: Context, args: Sequence[object]) -> Callable[..., Any] | None:
    """What runs one of NumPy's functions, if these hold a surrogate, in a list or by itself."""
    for arg in args:
        if is_sequence(arg):
            items = lists.held(cx, arg)
            found = adapter_for(cx, [items.layout] if isinstance(items, Stored) else items)
        elif isinstance(arg, Record | RecordLayout):
            found = cx.library.adapters.get(arg.cls)
        else:
            found = cx.library.adapters.get(arg) if isinstance(arg, type) else None
        if found:
            return found
    return None


def _has_call(value: object) -> bool:
    return any(isinstance(vars(c).get("__call__"), FunctionType) for c in class_of(value).__mro__)


def _check_arguments(
    cx: Context,
    function: object,
    implementation: Callable[..., Any],
    positional: int,
    keywords: Iterable[str],
) -> None:
    if error := _binding_error(implementation, positional, tuple(keywords)):
        cx.give_up(
            f"This call of `{hints.title(function)}` is not supported in a kernel: {error}.",
            hints.for_arguments(inspect.signature(implementation).parameters),
        )


@functools.lru_cache(maxsize=4096)
def _binding_error(function: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> str:
    """Why a call with so many positional arguments and these keywords would fail, if it would."""
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError as error:
        return str(error)
    return ""


def _call_live(
    cx: Context, function: FunctionType, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    try:
        file, node = source.find(function)
    except source.SourceError as error:
        cx.give_up(*error.args)
    cx.functions.setdefault(function)
    cx.host.watch_function(function)
    positional = [arg.arg for arg in node.args.posonlyargs + node.args.args]
    live = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    live |= function.__kwdefaults__ or {}
    defaults = {name: cx.host.adopt(value) for name, value in live.items()}
    return _inline(cx, _scope(cx, node, file, function, None), node, defaults, args, kwargs)


def _scope(
    cx: Context,
    node: source.FunctionNode,
    file: source.SourceFile,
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
    try:
        variables = _bind(cx, node.args, defaults, args, dict(kwargs))
    except TypeError as error:
        callee, hint = CallFrame(scope, node), "Make the call and the definition agree."
        if all(frame.internal for frame in cx.frames):
            cx.frames.append(callee)
            if str(error).startswith("is missing"):
                hint = "Pass it too, or unpack it from the first argument, which is a whole row."
        elif callee.internal:
            hint = hints.for_arguments(arg.arg for arg in node.args.args + node.args.kwonlyargs)
        cx.give_up(f"`{_name(node)}` {error}.", hint)
    if source.is_generator(node):
        return Suspended(scope, tuple(variables.items()))
    return run(cx, scope, variables)


def _name(node: ast.AST) -> str:
    return getattr(node, "name", "lambda")


def run(
    cx: Context,
    scope: Scope,
    variables: Mapping[str, object],
    consumer: Callable[[object], object] | None = None,
) -> object:
    """Evaluates the body of a function."""
    if len(cx.frames) >= MAX_CALL_DEPTH:
        del cx.frames[3:-1]
        cx.refuse(
            f"Calls are nested over {MAX_CALL_DEPTH} deep. A kernel has no stack, so recursion "
            "must end at compile time.",
            "Rewrite the recursion as a loop.",
        )
    node = scope.node
    cx.recursions += any(frame.scope.node is node and not frame.internal for frame in cx.frames)
    if cx.recursions > MAX_RECURSIONS:
        del cx.frames[3:-1]
        cx.give_up(
            f"This recursion makes over {MAX_RECURSIONS:,} calls, counting both sides of each "
            "branch. A kernel has no stack, so every one of them is written out.",
            "Rewrite the recursion as a loop.",
        )
    assert isinstance(node, source.FunctionNode)
    frame, trail = CallFrame(scope, node, consumer=consumer), cx.trail
    cx.frames.append(frame)
    cx.trail = scope.trail
    if culprit := source.first_unsupported(node):
        frame.node = culprit
        expressions.unsupported(cx, culprit)

    def body(returns: Region) -> object:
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
    names.usable(cx, result, f"What `{_name(node)}` returns")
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
