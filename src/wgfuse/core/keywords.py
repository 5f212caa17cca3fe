"""Keywords that several functions share, listed once, in a class that derives from `Keywords`.

Such a function ends with `**options: Unpack[TheClass]`. Type checkers, editors and the manual's
generator expand that by themselves, and `spelt_out` does the same for `help`, `inspect.signature`
and Typer.
"""

from __future__ import annotations

import ast
import difflib
import functools
import inspect
import itertools
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypedDict, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


class Keywords(TypedDict):
    """The base of each list. The string below a field describes that keyword.

    A list must not derive from `TypedDict` directly, or the manual's generator would leave its
    fields out of the lists that extend it.
    """


def spelt_out(**defaults: object) -> Callable[[Function], Function]:
    """A decorator that adds a function's keywords to its signature, and to its docstring's `Args:`.

    The annotation of `**options` must not be a string. The signature shows None as the default of
    each keyword that is not among `defaults`. Calls are not changed, so the function must still
    apply those defaults, and call `refuse_unknown`.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, options = signature.parameters.values()
        (listed,) = get_args(options.annotation)
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=defaults.get(name),
                annotation=getattr(kind, "__forward_arg__", kind),
            )
            for name, kind in listed.__annotations__.items()
        ]
        function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        if function.__doc__ and "Args:\n" in function.__doc__:
            function.__doc__ = _with_descriptions(inspect.cleandoc(function.__doc__), listed)
        return function

    return decorate


def refuse_unknown(given: Iterable[str], known: Collection[str], advice: Mapping[str, str]) -> None:
    """Raises `TypeError` for a keyword that is not known, with its `advice` or the nearest name."""
    for name in given:
        if name not in known:
            guess = "".join(
                f"Did you mean `{it}`?" for it in difflib.get_close_matches(name, known, 1)
            )
            raise TypeError(f"There is no keyword `{name}`. {advice.get(name, guess)}".strip())


def _with_descriptions(docstring: str, listed: type) -> str:
    described = _descriptions(listed.__module__)
    entries = "".join(
        f"\n    {name}: {textwrap.indent(described[name], 8 * ' ').lstrip()}"
        for name in listed.__annotations__
        if name in described
    )
    before, heading, rest = docstring.partition("Args:\n")
    arguments, gap, after = rest.partition("\n\n")
    return before + heading + arguments + entries + gap + after


@functools.cache
def _descriptions(module: str) -> dict[str, str]:
    """The strings below the fields of a module's classes, which Python does not keep."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except OSError:  # A frozen application has no source.
        return {}
    found = {}
    for cls in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for pair in itertools.pairwise(cls.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
