"""Turns a chat template into a tree that web/static/chat/template.js runs.

That knows the part of Jinja which templates use for a plain conversation. Anything else becomes a
node that fails if it is reached, as most of it is in branches for tools, which a page never takes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.visitor import NodeTransformer

Tree = list[Any]  # The name of an operation, and its operands.

_OPERATORS = {"+", "-", "*", "//", "%", "and", "or", "not"}
# With the numbers of arguments that each may have.
_METHODS = {
    **dict.fromkeys(["strip", "lstrip", "rstrip"], (0, 1)),
    **dict.fromkeys(["startswith", "endswith"], (1,)),
    **dict.fromkeys(["lower", "upper"], (0,)),
    "split": (1, 2),
    "replace": (2,),
    "get": (1, 2),
}
_TEXT_FILTERS = {"trim": "strip", "lower": "lower", "upper": "upper", "replace": "replace"}
_FILTERS = {"length": (0,), "first": (0,), "last": (0,), "list": (0,), "default": (1, 2)}
_TESTS = {"defined", "undefined", "none", "string", "mapping", "iterable", "true", "false"}
_ALIASES = {"count": "length", "d": "default", "equalto": "eq", "==": "eq", "!=": "ne"}
_DATE = re.compile(r"([^%]|%[AaBbdHMmYy])*")
_ATTRIBUTES = {*dir(dict), *dir(list), *dir(str)}


class _Unknown(Exception):
    """Its text completes the sentence "It uses ..."."""


class TemplateTranslation:
    def __init__(self, template: nodes.Template) -> None:
        self._template = template
        self._spaces = {"loop", *(each.name for each in template.find_all(nodes.NSRef))}
        self._unknown: dict[int, str] = {}  # By the ids of nodes.
        self._printed: set[int] = set()
        self.tree = self._block(template.body)

    def watched(self) -> tuple[nodes.Template, Callable[..., Any], list[str]]:
        """Changes the template to tell the variable `WATCH` of what the tree cannot do.

        Gives it, the value for that variable, and the list in which that keeps what it is told.
        """
        reached: list[str] = []

        def watch(what: str, value: object = ()) -> object:
            if not isinstance(value, str | int | None | Undefined):
                reached.append(what)
            return value

        return _Watching(self._unknown, self._printed).visit(self._template), watch, reached

    def _node(self, node: nodes.Node) -> Tree:
        try:
            return self._statement(node) if isinstance(node, nodes.Stmt) else self._expression(node)
        except _Unknown as what:
            self._unknown[id(node)] = f"{what} at line {node.lineno}"
            return ["unknown", self._unknown[id(node)]]

    def _all(self, items: Iterable[nodes.Node]) -> list[Tree]:
        return list(map(self._node, items))

    def _block(self, body: Iterable[nodes.Node]) -> Tree:
        return ["block", *self._all(body)]

    def _optional(self, node: nodes.Node | None, default: Tree) -> Tree:
        return default if node is None else self._node(node)

    def _text(self, node: nodes.Node) -> Tree:
        self._printed.add(id(node))
        return ["text", self._node(node)]

    def _statement(self, node: nodes.Node) -> Tree:
        match node:
            case nodes.Output():
                return ["write", *map(self._text, node.nodes)]
            case nodes.If():
                rest = self._block(node.else_)
                for branch in reversed([node, *node.elif_]):
                    rest = ["if", self._node(branch.test), self._block(branch.body), rest]
                return rest
            case nodes.For(target=nodes.Name(name=name), recursive=False, else_=[]):
                test = self._optional(node.test, ["const", True])
                return ["for", name, self._iterated(node.iter), test, self._block(node.body)]
            case nodes.Assign(target=nodes.Name(name=name)):
                return ["set", name, self._node(node.node)]
            case nodes.Assign(target=nodes.NSRef(name=name, attr=attribute)):
                return ["store", name, attribute, self._node(node.node)]
            case nodes.Macro():  # Only a call of it is unknown.
                return ["set", node.name, ["const", True]]
            case nodes.Scope():
                return ["scope", self._block(node.body)]
            case nodes.Break() | nodes.Continue():
                return [type(node).__name__.lower()]
        raise _Unknown(f"this form of `{type(node).__name__}`")

    def _expression(self, node: nodes.Node) -> Tree:
        match node:
            case nodes.TemplateData():
                return ["const", node.data]
            case nodes.Const(value=str() | None) | nodes.Const(value=int()) if _small(node.value):
                return ["const", node.value]
            case nodes.Name():
                return ["name", node.name]
            case nodes.List() | nodes.Tuple():
                return ["array", *self._all(node.items)]
            case nodes.Dict():
                return [
                    "dict",
                    *self._all(x for pair in node.items for x in (pair.key, pair.value)),
                ]
            case nodes.Getitem(arg=nodes.Slice() as part):
                ends = (
                    self._optional(x, ["const", None]) for x in (part.start, part.stop, part.step)
                )
                return ["slice", self._node(node.node), *ends]
            case nodes.Getitem():
                return ["item", self._node(node.node), self._node(node.arg)]
            case nodes.Getattr():
                if node.attr in _ATTRIBUTES and getattr(node.node, "name", "") not in self._spaces:
                    raise _Unknown(f"the attribute `{node.attr}`")
                return ["item", self._node(node.node), ["const", node.attr]]
            case nodes.Neg():
                return ["-", ["const", 0], self._node(node.node)]
            case nodes.Mod(left=nodes.Const(value=str())):
                raise _Unknown("`%` on text")
            case nodes.BinExpr() | nodes.Not() if node.operator in _OPERATORS:
                return [node.operator, *self._all(node.iter_child_nodes())]
            case nodes.Compare(ops=[other]):
                return [other.op, self._node(node.expr), self._node(other.expr)]
            case nodes.CondExpr():
                otherwise = self._optional(node.expr2, ["name", ""])
                return ["if", self._node(node.test), self._node(node.expr1), otherwise]
            case nodes.Concat():
                return ["concat", *map(self._text, node.nodes)]
            case nodes.Filter(node=nodes.Expr() as subject) if _plain(node):
                return self._filter(node, subject)
            case nodes.Test() if _plain(node):
                return self._test(node.name, self._node(node.node), node.args)
            case nodes.Call(dyn_args=None, dyn_kwargs=None):
                return self._call(node)
        raise _Unknown(f"this form of `{type(node).__name__}`")

    def _filter(self, node: nodes.Filter, subject: nodes.Expr) -> Tree:
        name, count = _ALIASES.get(node.name, node.name), len(node.args)
        if name == "string" and not count:
            return self._text(subject)
        if name in _TEXT_FILTERS and count in _METHODS[_TEXT_FILTERS[name]]:
            return [_TEXT_FILTERS[name], self._text(subject), *self._all(node.args)]
        if count in _FILTERS.get(name, ()):
            given = self._iterated(subject) if name == "list" else self._node(subject)
            return [name, given, *self._all(node.args)]
        raise _Unknown(f"the filter `{node.name}`")

    def _iterated(self, node: nodes.Node) -> Tree:
        """`selectattr` gives a generator, which passes for a list only where it is gone through."""
        match node:
            case nodes.Filter(
                node=nodes.Expr() as items,
                name="selectattr" | "rejectattr",
                args=[nodes.Const(value=str(key)), nodes.Const(value=str(test)), *args],
            ) if _plain(node) and key.isidentifier():
                tested = self._test(test, ["item", ["name", "#"], ["const", key]], args)
                kept = tested if node.name == "selectattr" else ["not", tested]
                return ["select", "#", ["or", self._iterated(items), ["array"]], kept]
        return self._node(node)

    def _test(self, name: str, subject: Tree, args: list[nodes.Expr]) -> Tree:
        name = _ALIASES.get(name, name)
        if name in _TESTS and not args:
            return [f"is {name}", subject]
        if name in ("eq", "ne", "in") and len(args) == 1:
            return [name, subject, *self._all(args)]
        raise _Unknown(f"the test `{name}`")

    def _call(self, node: nodes.Call) -> Tree:
        match node.node, node.args, node.kwargs:
            case nodes.Name(name="namespace"), [], keywords:
                pairs = ((["const", each.key], self._node(each.value)) for each in keywords)
                return ["dict", *(x for pair in pairs for x in pair)]
            case nodes.Name(name="raise_exception"), [message], []:
                return ["raise", self._node(message)]
            case nodes.Name(name="range"), [_, *_] as args, []:
                return ["range", *self._all(args)]
            case nodes.Name(name="strftime_now"), [nodes.Const(value=str(form))], []:
                if _DATE.fullmatch(form):
                    return ["date", ["const", form], ["name", "strftime_now"]]
            case nodes.Getattr(node=subject, attr=name), args, []:
                if len(args) in _METHODS.get(name, ()):
                    return [name, self._node(subject), *self._all(args)]
        called = getattr(node.node, "name", None) or getattr(node.node, "attr", "a function")
        raise _Unknown(f"a call of `{called}`")


WATCH = "watch_for_a_page"


class _Watching(NodeTransformer):
    def __init__(self, unknown: dict[int, str], printed: set[int]) -> None:
        self._unknown, self._printed = unknown, printed

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        def told(what: str, *value: nodes.Node) -> nodes.Node:
            given = [nodes.Const(what), *value]
            return nodes.Call(nodes.Name(WATCH, "load"), given, [], None, None).set_lineno(1)

        if what := self._unknown.get(id(node)):
            return (
                nodes.ExprStmt(told(what), lineno=1) if isinstance(node, nodes.Stmt) else told(what)
            )
        node = super().generic_visit(node)
        if id(node) in self._printed:
            return told(f"a list or a dict as text at line {node.lineno}", node)
        return node


def _plain(node: nodes.Filter | nodes.Test) -> bool:
    return not (node.kwargs or node.dyn_args or node.dyn_kwargs)


def _small(value: object) -> bool:
    return not isinstance(value, int) or abs(value) < 2**31
