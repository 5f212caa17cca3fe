"""Finds the AST of a live function, and makes sure that it is the code Python is running."""

from __future__ import annotations

import ast
import dis
import linecache
import sys
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from wgfuse.core.errors import Location

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class SourceError(Exception):
    """Carries a problem and a hint, for the caller to place."""


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    lines: list[str]
    tree: ast.Module
    codes: dict[int, list[CodeType]]  # By first line.

    def functions_at(self, line: int) -> list[FunctionNode]:
        """Those that start there, decorators included. Most of a file is never searched."""
        found: list[FunctionNode] = []
        nodes: list[ast.AST] = [self.tree]
        for node in nodes:
            if isinstance(node, FunctionNode) and _first_line(node) == line:
                found.append(node)
            for inner in ast.iter_child_nodes(node):
                last = inner.end_lineno if isinstance(inner, ast.stmt) else None
                if last is None or _first_line(inner) <= line <= last:
                    nodes.append(inner)
        return found

    def locate(self, node: ast.AST, function: str) -> Location:
        line: int = getattr(node, "lineno", 1)
        text = self.lines[line - 1].rstrip()
        raw = text.encode()  # The AST counts columns in bytes.
        start = getattr(node, "col_offset", 0)
        one_line = getattr(node, "end_lineno", line) == line
        stop = getattr(node, "end_col_offset", 0) if one_line else len(raw)
        start, stop = (len(raw[:column].decode(errors="ignore")) for column in (start, stop))
        return Location(self.name, line, function, text, start, stop)


def _first_line(node: Any) -> int:
    return min(int(part.lineno) for part in [node, *getattr(node, "decorator_list", ())])


_found: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, SourceFile, FunctionNode]] = (
    weakref.WeakKeyDictionary()
)


def find(function: FunctionType) -> tuple[SourceFile, FunctionNode]:
    """The definition of `function`. It is remembered, so a later edit of the file is harmless."""
    known = _found.get(function)
    if known is None or known[0] is not function.__code__:
        known = _found[function] = (function.__code__, *_search(function))
    return known[1:]


def _search(function: FunctionType) -> tuple[SourceFile, FunctionNode]:
    code = function.__code__
    had_text = False
    for text in _texts(function):
        had_text = True
        file = _parse(code.co_filename, text)
        if file and _matches(file, code) and (node := _node_of(file, code)):
            return file, node
    if had_text:
        raise SourceError(
            f"The source of `{function.__name__}` in {code.co_filename} is not the code that "
            "Python is running.",
            "If the file was edited after it was imported, reload it or restart Python.",
        )
    raise SourceError(
        f"The source of `{function.__name__}` cannot be found: it came from {code.co_filename}.",
        "Define it in a file, in a notebook, in IPython, or at the prompt of Python 3.13 or later.",
    )


def _texts(function: FunctionType) -> Iterator[str]:
    """Where the source may be, most likely first."""
    code = function.__code__
    for _ in range(2):
        if lines := linecache.getlines(code.co_filename, function.__globals__):
            yield "".join(lines)
        linecache.checkcache(code.co_filename)
    # Python 3.13 and later keep what was typed at the prompt apart from files.
    if (typed := getattr(linecache, "_getlines_from_code", None)) and (lines := typed(code)):
        yield "".join(lines)
    if code.co_filename == "<string>" and sys.argv[:1] == ["-c"]:
        yield sys.orig_argv[-len(sys.argv)]


@lru_cache(maxsize=64)
def _parse(name: str, text: str) -> SourceFile | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            pending = [compile(text, name, "exec", flags, dont_inherit=True)]
    except (SyntaxError, ValueError):
        return None
    file = SourceFile(name, text.split("\n"), tree, {})
    while pending:
        code = pending.pop()
        file.codes.setdefault(code.co_firstlineno, []).append(code)
        pending += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return file


def _matches(file: SourceFile, code: CodeType) -> bool:
    candidates = file.codes.get(code.co_firstlineno, ())
    if code in candidates or _rewritten_by_pytest(code):
        return True
    wanted = _essence(code)
    return any(_essence(other) == wanted for other in candidates)


def _rewritten_by_pytest(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return "@pytest_ar" in code.co_names or any(map(_rewritten_by_pytest, inner))


_NAMING = frozenset(dis.hasname + dis.haslocal + dis.hasfree + dis.hasconst)
_COMPUTING = ("BINARY_", "COMPARE_", "CONTAINS_", "IS_", "UNARY_", "POP_JUMP_", "LOAD_SMALL_INT")


def _essence(code: CodeType) -> list[object]:
    """A function's names, constants and operators in order, with the lines that they are on.

    Raw bytecode would not do: it varies with how the enclosing module was compiled.
    """
    essence: list[object] = []
    for instruction in dis.get_instructions(code):
        argument, name = instruction.argval, instruction.opname
        line = instruction.positions and instruction.positions.lineno
        if isinstance(argument, CodeType):
            essence.append(_essence(argument))
        elif instruction.opcode in _NAMING:
            essence.append((line, argument if isinstance(argument, frozenset) else repr(argument)))
        elif name.startswith(_COMPUTING):
            essence.append((line, name, None if "JUMP" in name else argument))
    return essence


def _node_of(file: SourceFile, code: CodeType) -> FunctionNode | None:
    nodes = [
        node
        for node in file.functions_at(code.co_firstlineno)
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(nodes) > 1:
        # Lambdas that share a line: take the smallest whose body spans all of the bytecode.
        spans = [
            ((line, start), (last or line, stop))
            for line, last, start, stop in code.co_positions()
            if line and start is not None and stop
        ]
        if not spans:  # Python 3.12 gives no place to a body that is a constant.
            return next((node for node in nodes if _compiles_to(node, code)), None)
        nodes = [
            node
            for node in nodes
            if isinstance(node, ast.Lambda)
            and all(
                (node.body.lineno, node.body.col_offset) <= start
                and stop <= (node.body.end_lineno or 0, node.body.end_col_offset or 0)
                for start, stop in spans
            )
        ]
    return nodes[-1] if nodes else None


def _compiles_to(node: FunctionNode, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        return False
    constants = compile(ast.Expression(node), code.co_filename, "eval").co_consts
    own = [each for each in constants if isinstance(each, CodeType)][-1]
    return own.co_varnames == code.co_varnames and _essence(own) == _essence(code)


@lru_cache(maxsize=1024)
def local_names(node: FunctionNode | Comprehension) -> frozenset[str]:
    """The names that belong to the scope which `node` opens."""
    if not isinstance(node, FunctionNode):
        targets = (name for clause in node.generators for name in ast.walk(clause.target))
        return frozenset(name.id for name in targets if isinstance(name, ast.Name))
    names = {arg.arg for arg in ast.iter_child_nodes(node.args) if isinstance(arg, ast.arg)}
    outer: set[str] = set()
    for inner in own_nodes(node):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Load):
            names.add(inner.id)
        elif isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.MatchAs):
            names.update(filter(None, [inner.name]))
        elif isinstance(inner, ast.alias):
            names.add(inner.asname or inner.name.partition(".")[0])
        elif isinstance(inner, ast.Nonlocal | ast.Global):
            outer.update(inner.names)
    return frozenset(names - outer)


@lru_cache(maxsize=1024)
def first_unsupported(node: FunctionNode) -> ast.AST | None:
    """What changes the meaning of a whole function, even from a line that never runs."""
    if isinstance(node, ast.AsyncFunctionDef):
        return node
    return next((inner for inner in own_nodes(node) if isinstance(inner, ast.Global)), None)


@lru_cache(maxsize=1024)
def is_generator(node: FunctionNode) -> bool:
    return any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in own_nodes(node))


def own_nodes(function: FunctionNode) -> Iterator[ast.AST]:
    """The nodes of a function, less those that belong to scopes inside it."""
    body = function.body
    pending: list[ast.AST] = list(body) if isinstance(body, list) else [body]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, FunctionNode | ast.ClassDef):
            pending += ast.iter_child_nodes(node)
