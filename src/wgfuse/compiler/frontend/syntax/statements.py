"""Statements."""

from __future__ import annotations

import ast
import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.numbers import inequalities, scalars
from wgfuse.compiler.frontend.operations import indexing, iteration, lists, objects, operators
from wgfuse.compiler.frontend.state import names, protocols
from wgfuse.compiler.frontend.state.context import Context, Region
from wgfuse.compiler.frontend.state.decisions import decision_at
from wgfuse.compiler.frontend.syntax import expressions, patterns
from wgfuse.compiler.frontend.values import Array, Choice, Int, Number, Ref, Slice
from wgfuse.compiler.frontend.wording import describe


def run(cx: Context, block: Sequence[ast.stmt]) -> None:
    for node in block:
        cx.frames[-1].node = node
        cx.step()
        _HANDLERS.get(type(node), expressions.unsupported)(cx, node)


# Assignment


def assign(cx: Context, target: ast.expr, value: object) -> None:
    frame = cx.frames[-1]
    outer, frame.node = frame.node, target
    if isinstance(target, ast.Tuple | ast.List):
        _unpack(cx, target.elts, value)
    else:
        _place(cx, target)[1](value)
    frame.node = outer


def _place(
    cx: Context, target: ast.expr, augmented: bool = False
) -> tuple[Callable[[], object], Callable[[object], None]]:
    """Evaluates the parts of a target once, and gives the means to read it and to write it."""
    if isinstance(target, ast.Name):
        name = target.id
        return lambda: names.read(cx, name), lambda value: names.write(cx, name, value)
    assert isinstance(target, ast.Attribute | ast.Subscript)
    owner = expressions.evaluate(cx, target.value)
    if isinstance(target, ast.Attribute):
        field = expressions.attribute_name(cx, target)
        return (
            lambda: objects.get_attribute(cx, owner, field),
            lambda value: objects.set_attribute(cx, owner, field, value),
        )
    key = expressions.evaluate(cx, target.slice)

    def write(value: object) -> None:
        """In `a[i] += b`, a view of `a` has been changed, and need not be copied onto itself."""
        view = (
            isinstance(value, Array) and isinstance(owner, Array) and value.storage is owner.storage
        )
        if not (augmented and view):
            indexing.set_item(cx, owner, key, value)

    return lambda: indexing.get_item(cx, owner, key), write


def _unpack(cx: Context, targets: Sequence[ast.expr], value: object) -> None:
    if isinstance(value, Choice):
        choices.over(cx, lambda option: _unpack(cx, targets, option), value)
        return
    star = next((i for i, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if star is None and isinstance(value, Array) and value.shape:  # It may be too long to collect.
        _require_a_name_for_each(cx, value.shape[0], targets)
    items = list(
        iteration.collect(cx, value) if star is None else _starred(cx, value, star, len(targets))
    )
    _require_a_name_for_each(cx, len(items), targets)
    for target, item in zip(targets, items, strict=True):
        assign(cx, target.value if isinstance(target, ast.Starred) else target, item)


def _require_a_name_for_each(cx: Context, count: Int, targets: Sequence[ast.expr]) -> None:
    if isinstance(count, int) and count != len(targets):
        cx.refuse(
            f"This unpacks {count:,} values into {len(targets)} names.",
            "Give one name for each, or `*rest` for the others.",
        )


def _starred(cx: Context, value: object, star: int, count: int) -> Sequence[object]:
    """What `count` names get, if the one at `star` takes a list of the items that are left."""
    whole, after = iteration.to_list(cx, value), count - star - 1
    enough = inequalities.holds(cx, "le", count - 1, lists.count(cx, lists.held(cx, whole)))
    scalars.require(cx, enough, ValueError, "not enough values to unpack")
    keys = [*range(star), Slice(star, -after or None, None), *range(-after, 0)]
    return [lists.get(cx, whole, key) for key in keys]


def _assign(cx: Context, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is not None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        unpacked = len(targets) == 1 and isinstance(targets[0], ast.Tuple | ast.List)
        value = (expressions.iterable if unpacked else expressions.evaluate)(cx, node.value)
        for target in targets:
            assign(cx, target, value)


def _augmented(cx: Context, node: ast.AugAssign) -> None:
    read, write = _place(cx, node.target, augmented=True)
    old = read()
    if isinstance(old, Number) and old in cx.boxed and _names_for(cx, old) > 1:
        cx.refuse(
            "This changes an array with no dimensions, which has another name too.",
            "Convert it with `float(...)`, or write `x = x + y` in place of `x += y`.",
        )
    write(operators.in_place(cx, node.op, old, expressions.evaluate(cx, node.value)))


def _names_for(cx: Context, value: object) -> int:
    held = (each for each in cx.state.heap.values() if isinstance(each, Mapping))
    return sum(item is value for contents in held for item in contents.values())


def _delete(cx: Context, node: ast.Delete) -> None:
    for target in node.targets:
        if not isinstance(target, ast.Subscript):
            expressions.unsupported(cx, node)
        owner = choices.present(cx, expressions.evaluate(cx, target.value), "`del`")
        key = expressions.evaluate(cx, target.slice)
        if isinstance(owner, Ref) and owner.cls in (list, dict):
            protocols.method(cx, owner, "__delitem__", key)
        elif protocols.attempt(cx, owner, "__delitem__", key) is NotImplemented:
            cx.refuse(f"Items cannot be deleted from {describe(owner)}.", "Use a list.")


def _with(cx: Context, node: ast.With) -> None:
    """Float operations never warn or raise here, so `np.errstate` can only be asked not to."""
    for item in node.items:
        call = item.context_expr
        if not isinstance(call, ast.Call) or expressions.evaluate(cx, call.func) is not np.errstate:
            expressions.unsupported(cx, node)
        modes = [expressions.evaluate(cx, keyword.value) for keyword in call.keywords]
        if item.optional_vars or any(mode not in ("ignore", "warn") for mode in modes):
            cx.give_up("Float operations cannot raise in a kernel.", "Test with `np.isfinite`.")
    run(cx, node.body)


def _define(cx: Context, node: ast.FunctionDef) -> None:
    decorators = [expressions.evaluate(cx, decorator) for decorator in node.decorator_list]
    function: object = expressions.closure(cx, node)
    for decorator in reversed(decorators):
        function = cx.call(decorator, [function], {})
    names.write(cx, node.name, function)


def _import(cx: Context, node: ast.Import | ast.ImportFrom) -> None:
    def load(name: str) -> object:
        try:
            package = cx.frames[-1].scope.host.__globals__.get("__package__")
            module = importlib.import_module(name, package)
        except (ImportError, TypeError) as error:
            cx.refuse(f"This import fails: {error}.", "Correct it, or install the package.")
        return imported(module.__name__) or module

    def imported(name: str) -> object:
        host = cx.frames[-1].scope.host
        return cx.host.watch(host, ("import", name), lambda _: sys.modules.get(name))

    for alias in node.names:
        if isinstance(node, ast.ImportFrom):
            module = load("." * node.level + (node.module or ""))
            value = objects.get_attribute(cx, module, alias.name)
            names.write(cx, alias.asname or alias.name, value)
        else:
            module, top = load(alias.name), alias.name.partition(".")[0]
            names.write(cx, alias.asname or top, module if alias.asname else imported(top))


# Control flow


def _if(cx: Context, node: ast.If) -> None:
    def case(link: ast.If) -> tuple[bool | Number, Callable[[], object]]:
        cx.frames[-1].node = link
        return expressions.test(cx, link.test), partial(run, cx, link.body)

    chain = [node]
    while len(rest := chain[-1].orelse) == 1 and isinstance(rest[0], ast.If):
        chain.append(rest[0])
    control.first_of(cx, [partial(case, link) for link in chain], partial(run, cx, rest))


def _pass(cx: Context, node: ast.For | ast.While, broken: Region) -> None:
    """One pass of a loop's body."""
    frame = cx.frames[-1]

    def body(continued: Region) -> None:
        frame.loops.append((broken, continued))
        try:
            run(cx, node.body)
        finally:
            frame.loops.pop()
            frame.node = node

    control.region(cx, body)


def _for(cx: Context, node: ast.For) -> None:
    source = expressions.iterable(cx, node.iter)

    def whole(broken: Region) -> None:
        def one(item: object) -> None:
            assign(cx, node.target, item)
            _pass(cx, node, broken)

        iteration.for_each(cx, source, one)
        run(cx, node.orelse)

    control.region(cx, whole)


def _while(cx: Context, node: ast.While) -> None:
    """Tests once before the loop and then at its end, so a first pass that is certain counts."""
    trail = cx.trail

    def whole(broken: Region) -> None:
        def until_false(ended: Region) -> None:
            def check() -> None:
                condition = expressions.test(cx, node.test)
                control.branch(cx, condition, lambda: None, lambda: control.leave(cx, ended))

            def one(_: object) -> None:
                _pass(cx, node, broken)
                check()

            check()
            peel = decision_at("peel", (*trail, node))
            if peel in cx.decisions:
                cx.trail = (*trail, node, 0)
                one(None)
            cx.trail = (*trail, node)
            control.loop(cx, None, one, frozenset([peel]))

        control.region(cx, until_false)
        run(cx, node.orelse)

    control.region(cx, whole)


def _return(cx: Context, node: ast.Return) -> None:
    value = node.value and expressions.evaluate(cx, node.value)
    returns = cx.frames[-1].returns
    assert returns is not None
    control.leave(cx, returns, value)


def _message(cx: Context, node: ast.expr) -> str:
    """The text of an error. Parts that only the kernel would know are left as they are written."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_message(cx, part) for part in node.values)
    inner = node.value if isinstance(node, ast.FormattedValue) else node
    if isinstance(inner, ast.Constant | ast.Name):
        value = expressions.evaluate(cx, inner)
        if isinstance(value, str | int | float):
            return str(value)
    return f"{{{ast.unparse(inner)}}}"


def _raise(cx: Context, node: ast.Raise) -> None:
    if node.exc is None:
        cx.give_up("A bare `raise` is not supported in a kernel.", "Name the exception.")
    made = node.exc if isinstance(node.exc, ast.Call) else ast.Call(node.exc, [], [])
    exception = expressions.evaluate(cx, made.func)
    if not (isinstance(exception, type) and issubclass(exception, BaseException)):
        cx.refuse(
            f"`raise` needs an exception class, not {describe(exception)}.",
            'Write it as `raise ValueError("message")`.',
        )
    cx.fault(exception, ", ".join(_message(cx, arg) for arg in made.args))


def _assert(cx: Context, node: ast.Assert) -> None:
    def fail() -> None:
        cx.fault(AssertionError, _message(cx, node.msg) if node.msg else "assertion failed")

    if __debug__:
        control.branch(cx, expressions.test(cx, node.test), lambda: None, fail)


_HANDLERS: dict[type[ast.AST], Callable[[Context, Any], object]] = {
    ast.AnnAssign: _assign,
    ast.Assert: _assert,
    ast.Assign: _assign,
    ast.AugAssign: _augmented,
    ast.Break: lambda cx, node: control.leave(cx, cx.frames[-1].loops[-1][0]),
    ast.Continue: lambda cx, node: control.leave(cx, cx.frames[-1].loops[-1][1]),
    ast.Delete: _delete,
    ast.Expr: lambda cx, node: expressions.evaluate(cx, node.value),
    ast.For: _for,
    ast.FunctionDef: _define,
    ast.If: _if,
    ast.Import: _import,
    ast.ImportFrom: _import,
    ast.Match: lambda cx, node: patterns.match(cx, node, partial(run, cx)),
    ast.Nonlocal: lambda cx, node: None,
    ast.Pass: lambda cx, node: None,
    ast.Raise: _raise,
    ast.Return: _return,
    ast.While: _while,
    ast.With: _with,
}
