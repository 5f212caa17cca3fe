"""Keeps compiled kernels, so that a repeated call compiles nothing."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Hashable

from wgfuse.compiler.inputs import Static, Word
from wgfuse.compiler.pipeline import Compiled, Request, compile_kernel
from wgfuse.core.program import Language
from wgfuse.core.tuning import Tuning

MAX_SIGNATURES = 256
MAX_VERSIONS = 16  # For one signature: they differ in globals, or in arguments baked in.


@functools.lru_cache(maxsize=MAX_SIGNATURES)
def _versions(signature: Hashable) -> deque[Compiled]:
    return deque(maxlen=MAX_VERSIONS)


def compiled_for(
    request: Request, language: Language, tuning: Tuning, value_of: Callable[[Word], object]
) -> Compiled:
    call = Static(request.function), request.args, request.kwargs
    versions = _versions((call, request.options, language, tuning))
    for version in tuple(versions):
        if version.holds(value_of):
            return version
    version = compile_kernel(request, language, tuning, value_of)
    versions.appendleft(version)
    return version
