"""The hand-written WGSL of tensor kernels."""

from __future__ import annotations

import functools

from wgfuse.core.wgsl.library import standard_library
from wgfuse.core.wgsl.linker import WgslLibrary, load, read


def template(name: str) -> str:
    """A file that becomes part of a kernel's own source."""
    return read(__name__, name)


@functools.cache
def library() -> WgslLibrary:
    """The entry point, and the functions that a kernel gets if it calls them."""
    return WgslLibrary(load(__name__, "frame", "numbers", "subnormals"), standard_library("strict"))
