"""The built-ins that are written in the subset of Python that the compiler takes."""

from __future__ import annotations

import operator
from typing import Any

from wgfuse.compiler.library.registry import stands_in


@stands_in(any, consumes=True)
def _any(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if item:
            return True
    return False


@stands_in(all, consumes=True)
def _all(iterable: Any, /) -> bool:
    for item in iterable:  # noqa: SIM110
        if not item:
            return False
    return True


@stands_in(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return operator.floordiv(a, b), operator.mod(a, b)  # They raise, as the user's would.
