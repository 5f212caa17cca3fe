"""The Python that a page shows: the user's functions that went into its kernels."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable
from types import FunctionType

from wgfuse.compiler.pipeline import text_of


def listing(functions: Iterable[FunctionType]) -> str:
    """Their source, in the order of their first calls. A nested function is not shown twice."""
    texts: list[str] = []
    for function in functions:
        package, _, rest = (function.__module__ or "").partition(".")
        if package == "wgfuse" and not rest.startswith("workloads"):
            continue
        if not any(text_of(function).strip() in text for text in texts):
            texts.append(text_of(function))
    return "\n\n\n".join(map(textwrap.dedent, texts))
