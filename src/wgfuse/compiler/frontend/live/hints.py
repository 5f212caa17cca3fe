"""For refusals: what users call a function, and what to do about one that a kernel lacks."""

from __future__ import annotations

import difflib
import itertools
import sys
from collections.abc import Iterable
from types import ModuleType

import numpy as np

from wgfuse.compiler.frontend.live import introspection
from wgfuse.compiler.frontend.values import class_of
from wgfuse.core.random import Random, Stream

_PASS_RANDOM = "Pass `wgfuse.Random(seed)` as an argument, and draw from that."


def title(function: object) -> str:
    """The name by which a user reaches it, with no private module in the way."""
    name = getattr(function, "__name__", type(function).__name__)
    package, *inner = introspection.module_of(function).split(".")
    if isinstance(function, np.ufunc) and not hasattr(np, name):  # It does not know its module.
        found = getattr(sys.modules.get("scipy.special"), name, None) is function
        return f"scipy.special.{name}" if found else name
    if package in ("__main__", "builtins", "io", "_io", "wgfuse"):
        return name
    if _is_distribution(function):
        name = getattr(function, "name", name)
    if package == "numpy":
        package, inner = "np", inner[:1]
    public = itertools.takewhile(lambda part: not part.startswith("_"), inner)
    return ".".join([package.lstrip("_"), *public, name])  # `_random` is `random`.


def _is_distribution(value: object) -> bool:
    return introspection.module_of(value).startswith("scipy.stats") and hasattr(value, "freeze")


def for_function(function: object) -> str:
    if "random" in introspection.module_of(function) or getattr(function, "__name__", "") == "rvs":
        return _PASS_RANDOM
    if function is print or function is breakpoint:
        return "Remove it, or call the function as plain Python to debug it."
    if _is_distribution(function):
        return "Pass its parameters to the method, as in `norm.cdf(x, loc, scale)`."
    return "Write it out with loops, arithmetic and `math`, or compute it outside and pass it in."


def for_arguments(parameters: Iterable[str]) -> str:
    """The hint for a call with arguments that the library's version of a function lacks."""
    names = [name for name in parameters if name not in ("cx", "self")]
    return f"Here it takes only: {', '.join(names)}." if names else "Here it takes nothing."


def for_attribute(owner: object, name: str, own: Iterable[object]) -> str:
    """The hint for a missing attribute. `own` has the names of the instance's attributes."""
    cls = class_of(owner)
    if cls is Random:
        return _PASS_RANDOM
    if cls is Stream:
        draws = (each for each in vars(Stream) if not each.startswith("_"))
        return f"It has these methods of NumPy's `Generator`: {', '.join(sorted(draws))}."
    if isinstance(owner, ModuleType | type):
        return nearest(name, dir(owner)) or "Check its name."
    return nearest(name, [*own, *dir(cls)]) or "Set it before it is read."


def nearest(name: str, names: Iterable[object]) -> str:
    """A suggestion for a misspelt name, or an empty string."""
    close = difflib.get_close_matches(name, [x for x in names if isinstance(x, str)], 1, 0.75)
    return f"Did you mean `{close[0]}`?" if close else ""
