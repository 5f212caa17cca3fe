"""Expressions, each evaluated in Python's order and each part once."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Hashable, Sequence
from enum import Enum
from functools import partial
from typing import Any, NoReturn

import numpy as np

from wgfuse.compiler.frontend import source
from wgfuse.compiler.frontend.flow import choices, control
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import (
    comparisons,
    indexing,
    iteration,
    lists,
    objects,
    operators,
)
from wgfuse.compiler.frontend.source import Comprehension
from wgfuse.compiler.frontend.state import names
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    BoundMethod,
    Closure,
    Generator,
    Kept,
    Number,
    OneShot,
    Ref,
    Slice,
    specialisations_of,
)
from wgfuse.compiler.frontend.wording import describe

_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.Try: ("`try`", "Test for the condition with `if`."),
    ast.With: ("`with`", "Move it outside the fused function."),
    ast.Delete: ("`del` of a variable", "Leave it as it is: unused values cost nothing."),
    ast.Global: ("`global`", "Rows run at the same time, so return the value."),
    ast.ClassDef: ("Defining a class", "Define it outside the fused function."),
    ast.AsyncFunctionDef: ("`async def`", "Use a plain `def`."),
    ast.Set: ("A set", "Use a tuple."),
    ast.SetComp: ("A set", "Use a list."),
}


def unsupported(cx: Context, node: ast.AST) -> NoReturn:
    subject, hint = _UNSUPPORTED.get(type(node), ("This syntax", "Write it with `if` and `for`."))
    cx.give_up(f"{subject} is not supported in a kernel.", hint)


def iterable(cx: Context, node: ast.expr) -> object:
    """The value of an expression that is about to be consumed, and so may be an iterator."""
    frame = cx.frames[-1]
    outer, frame.node = frame.node, node
    cx.step()
    try:
        value = _HANDLERS.get(type(node), unsupported)(cx, node)
        if isinstance(value, tuple) and objects.overloads_tuple(type(value)):
            cx.refuse(
                f"`{type(value).__name__}` changes how its items are read, which is not supported.",
                "Give the method an ordinary name, and call it.",
            )
        return choices.narrowed(cx, names.usable(cx, value, "This value"))
    finally:
        frame.node = outer


def evaluate(cx: Context, node: ast.expr) -> object:
    value = iterable(cx, node)
    if isinstance(value, OneShot) and not cx.frames[-1].internal:
        names.capture(cx)
        return cx.new(Kept, {0: value})
    return value


def test(cx: Context, node: ast.expr) -> bool | Number:
    """Whether an expression is true. Here `a or b` needs no common type for `a` and `b`."""
    if isinstance(node, ast.BoolOp):
        value = _short_circuit(cx, node.op, [partial(test, cx, v) for v in node.values])
    else:
        value = evaluate(cx, node)
    frame = cx.frames[-1]
    outer, frame.node = frame.node, node
    result = comparisons.truth(cx, value)
    frame.node = outer
    return result


def _branch(cx: Context, condition: bool | Number, *sides: Callable[[], object]) -> object:
    return names.usable(cx, control.branch(cx, condition, *sides), "This expression")


def _short_circuit(cx: Context, op: ast.boolop, parts: Sequence[Callable[[], object]]) -> object:
    def case(part: Callable[[], object]) -> tuple[bool | Number, Callable[[], object]]:
        true = comparisons.truth(cx, value := part())
        return scalars.negate(cx, true) if isinstance(op, ast.And) else true, lambda: value

    if len(parts) > control.MAX_NESTED_CASES:
        cases = [partial(case, part) for part in parts[:-1]]
        return names.usable(cx, control.first_of(cx, cases, parts[-1]), "This expression")
    first = parts[0]()
    if len(parts) == 1:
        return first
    sides = (lambda: _short_circuit(cx, op, parts[1:]), lambda: first)
    ordered = sides if isinstance(op, ast.And) else sides[::-1]
    return _branch(cx, comparisons.truth(cx, first), *ordered)


def _boolean(cx: Context, node: ast.BoolOp) -> object:
    return _short_circuit(cx, node.op, [partial(evaluate, cx, v) for v in node.values])


def _compare(cx: Context, node: ast.Compare) -> object:
    def chain(left: object, link: int) -> object:
        other = node.comparators[link]
        searched = isinstance(other, ast.Set) and isinstance(node.ops[link], ast.In | ast.NotIn)
        right = _spread(cx, other.elts) if searched else evaluate(cx, other)  # type: ignore[attr-defined]
        result = operators.apply(cx, node.ops[link], left, right)
        if link + 1 == len(node.ops):
            return result
        return _short_circuit(cx, ast.And(), [lambda: result, lambda: chain(right, link + 1)])

    return chain(evaluate(cx, node.left), 0)


def _conditional(cx: Context, node: ast.IfExp) -> object:
    def case(link: ast.IfExp) -> tuple[bool | Number, Callable[[], object]]:
        return test(cx, link.test), partial(evaluate, cx, link.body)

    chain = [node]
    while isinstance(rest := chain[-1].orelse, ast.IfExp):
        chain.append(rest)
    cases = [partial(case, link) for link in chain]
    value = control.first_of(cx, cases, partial(evaluate, cx, rest))
    return names.usable(cx, value, "This expression")


def _unary(cx: Context, node: ast.UnaryOp) -> object:
    if isinstance(node.op, ast.Not):
        return scalars.as_kind(scalars.negate(cx, test(cx, node.operand)), False)
    return operators.apply(cx, node.op, evaluate(cx, node.operand))


def _binary(cx: Context, node: ast.BinOp) -> object:
    """Evaluates a chain of operators in a loop, as a long sum nests too deeply for recursion."""
    chain, frame = [node], cx.frames[-1]
    while isinstance(first := chain[-1].left, ast.BinOp):
        chain.append(first)
    value = evaluate(cx, first)
    for link in reversed(chain):
        frame.node = link
        value = operators.apply(cx, link.op, value, evaluate(cx, link.right))
        value = choices.narrowed(cx, names.usable(cx, value, "This value"))
    return value


def _constant(cx: Context, node: ast.Constant) -> object:
    return cx.host.adopt(node.value) if isinstance(node.value, complex) else node.value


def _text(cx: Context, node: ast.JoinedStr) -> object:
    def written(*values: Any) -> str:
        if not all(isinstance(value, str | int | float | Enum | np.generic) for value in values):
            cx.refuse(
                "An f-string needs values that are known at compile time.",
                "Return the numbers, and format them outside.",
                specialisations_of(*values) or None,
            )
        value, conversion, spec = values
        try:
            return format(
                {115: str, 114: repr, 97: ascii}.get(conversion, lambda x: x)(value), spec
            )
        except ValueError as error:
            cx.fault(ValueError, str(error))

    text: object = ""
    for part in node.values:
        if isinstance(part, ast.FormattedValue):
            value, spec = evaluate(cx, part.value), part.format_spec
            more = choices.over(
                cx, written, value, part.conversion, evaluate(cx, spec) if spec else ""
            )
        else:
            more = evaluate(cx, part)
        text = operators.apply(cx, ast.Add(), text, more)
    return text


def _yield(cx: Context, node: ast.Yield | ast.YieldFrom) -> None:
    consumer = cx.frames[-1].consumer
    assert consumer is not None
    if isinstance(node, ast.Yield):
        consumer(node.value and evaluate(cx, node.value))
    else:
        iteration.for_each(cx, iterable(cx, node.value), consumer)


def _list(cx: Context, node: ast.List) -> Ref:
    made = lists.new(cx, ())
    for starred, group in itertools.groupby(node.elts, lambda item: isinstance(item, ast.Starred)):
        if not starred:
            lists.extend(cx, made, _spread(cx, list(group)))
            continue
        for item in group:
            more = iteration.to_list(cx, iterable(cx, item.value))  # type: ignore[attr-defined]
            lists.extend(cx, made, lists.held(cx, more))
    return made


def _spread(
    cx: Context, nodes: Sequence[ast.expr], one: Callable[..., object] = evaluate
) -> tuple[object, ...]:
    values: list[object] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += iteration.collect(cx, iterable(cx, node.value))
        else:
            values.append(one(cx, node))
    return tuple(values)


def _mapping(cx: Context, node: ast.expr) -> dict[Any, object]:
    value = evaluate(cx, node)
    if not isinstance(value, Ref) or value.cls is not dict:
        cx.refuse(f"`**` needs a dict, not {describe(value)}.", "Name each value.")
    return dict(cx.contents(value))


def _dict(cx: Context, node: ast.Dict) -> object:
    contents: dict[Hashable, object] = {}
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            contents |= _mapping(cx, value)
        else:
            name = indexing.dict_key(cx, evaluate(cx, key))
            contents[name] = evaluate(cx, value)
    return cx.new(dict, contents)


def _call(cx: Context, node: ast.Call) -> object:
    function = evaluate(cx, node.func)
    match node:
        case ast.Call(_, [ast.Starred(rows)]) if function is zip:  # There may be very many.
            options = {each.arg or "": evaluate(cx, each.value) for each in node.keywords}
            return cx.call(cx.library.methods[zip, "*"], [iterable(cx, rows)], options)
    args = _spread(cx, node.args, iterable if _consumes(cx, function) else evaluate)
    kwargs: dict[str, object] = {}
    for keyword in node.keywords:
        name, value = keyword.arg, keyword.value
        more = {name: evaluate(cx, value)} if name else _mapping(cx, value)
        if repeated := kwargs.keys() & more.keys():
            cx.refuse(f"This call has two values for `{repeated.pop()}`.", "Remove one.")
        kwargs |= more
    return cx.call(function, args, kwargs)


def closure(cx: Context, node: source.FunctionNode) -> Closure:
    """The value of a `lambda`, or of a `def` inside a function."""
    args = node.args
    positional = [arg.arg for arg in args.posonlyargs + args.args]
    given = [
        *zip(positional[len(positional) - len(args.defaults) :], args.defaults, strict=True),
        *zip([arg.arg for arg in args.kwonlyargs], args.kw_defaults, strict=True),
    ]
    defaults = tuple((name, evaluate(cx, value)) for name, value in given if value)
    return Closure(node, names.capture(cx), defaults)


def _consumes(cx: Context, function: object) -> bool:
    """Whether `function` uses up an iterator that it is given, and never keeps it."""
    return (
        id(function.function if isinstance(function, BoundMethod) else function)
        in cx.library.consumers
    )


def _generator(cx: Context, node: Comprehension) -> Generator:
    scope = names.capture(cx) if cx.frames[-1].internal else cx.frames[-1].scope
    return Generator(node, scope, iterable(cx, node.generators[0].iter))


def _list_comprehension(cx: Context, node: ast.ListComp) -> object:
    return iteration.to_list(cx, _generator(cx, node))


def _dict_comprehension(cx: Context, node: ast.DictComp) -> object:
    return cx.call(dict, [_generator(cx, node)], {})


def _walrus(cx: Context, node: ast.NamedExpr) -> object:
    value = evaluate(cx, node.value)
    names.write(cx, node.target.id, value)
    return value


def _slice(cx: Context, node: ast.Slice) -> object:
    return Slice(*(bound and evaluate(cx, bound) for bound in (node.lower, node.upper, node.step)))


def attribute_name(cx: Context, node: ast.Attribute) -> str:
    """The name, mangled as Python mangles `self.__x` inside a class."""
    if not node.attr.startswith("__") or node.attr.endswith("__"):
        return node.attr
    path = cx.frames[-1].scope.host.__qualname__.split(".")
    pairs = itertools.pairwise(path)
    classes = [name for name, inner in pairs if "<locals>" not in (name, inner)]
    return f"_{classes[-1].lstrip('_')}{node.attr}" if classes else node.attr


_HANDLERS: dict[type[ast.AST], Callable[[Context, Any], object]] = {
    ast.Attribute: lambda cx, node: objects.get_attribute(
        cx, evaluate(cx, node.value), attribute_name(cx, node)
    ),
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.Call: _call,
    ast.Compare: _compare,
    ast.Constant: _constant,
    ast.Dict: _dict,
    ast.DictComp: _dict_comprehension,
    ast.GeneratorExp: _generator,
    ast.IfExp: _conditional,
    ast.JoinedStr: _text,
    ast.Lambda: closure,
    ast.List: _list,
    ast.ListComp: _list_comprehension,
    ast.Name: lambda cx, node: names.read(cx, node.id),
    ast.NamedExpr: _walrus,
    ast.Slice: _slice,
    ast.Subscript: lambda cx, node: indexing.get_item(
        cx, evaluate(cx, node.value), evaluate(cx, node.slice)
    ),
    ast.Tuple: lambda cx, node: _spread(cx, node.elts),
    ast.UnaryOp: _unary,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
