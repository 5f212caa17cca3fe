"""The WGSL that is written by hand."""

import functools
from importlib import resources

from wgfuse.compiler.emit.wgsl import library


@functools.cache
def read(name: str) -> str:
    return (resources.files("wgfuse.tensors") / "kernels" / f"{name}.wgsl").read_text("utf-8")


@functools.cache
def functions() -> dict[str, str]:
    """Those that a kernel gets if it calls them."""
    return library.functions_in(read("numbers") + read("subnormals"))
