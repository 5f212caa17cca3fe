"""The WGSL that is written by hand."""

import functools
from importlib import resources


@functools.cache
def read(name: str) -> str:
    return (resources.files("wgfuse.tensors") / "kernels" / f"{name}.wgsl").read_text("utf-8")
