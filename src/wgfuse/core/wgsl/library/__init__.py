"""The WGSL that all kernels share: the status buffer, and arithmetic that WGSL lacks."""

from __future__ import annotations

import functools

from wgfuse.core import status
from wgfuse.core.wgsl.linker import WgslLibrary, load
from wgfuse.core.wgsl.syntax import parse

_PORTABLE = "status", "integers", "floats", "elementary", "fast_math", "random"
_PORTABLE_64 = "pairs", "soft_float64", "float64"


@functools.cache
def standard_library(*overrides: str) -> WgslLibrary:
    """The library in the form that runs anywhere, but for the files named in `overrides`.

    Those replace some of its functions, each file in turn:

    - "int64" and then "native_pairs" use the device's own 64-bit integers.
    - "native_float64" uses its own float64, and needs "int64".
    - "strict" keeps float32 arithmetic exact on a driver with fast math.
    """
    if overrides:
        return standard_library(*overrides[:-1]).overridden_by(load(__name__, overrides[-1]))
    header = parse(status.wgsl_declarations(), "core/status.py")
    return WgslLibrary(header, load(__name__, *_PORTABLE, *_PORTABLE_64))
