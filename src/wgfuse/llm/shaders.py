"""Links the files in `kernels/` into a kernel, with constants for one model's sizes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import NamedTuple

from wgfuse.core.program import Binding, Variant
from wgfuse.core.wgsl.library import standard_library
from wgfuse.core.wgsl.linker import WgslLibrary, link, load
from wgfuse.core.wgsl.syntax import Declaration, parse
from wgfuse.core.wgsl.unroll import unroll

_KERNELS = "wgfuse.llm.kernels"
_SHARED = "shared/common", "shared/formulas", "shared/matrix", "shared/sampling"

# The library files of each schedule. They are separate because they use some of the same names.
LAYERED = tuple(
    f"layered/{name}" for name in ("tick", "team", "cache", "softmax", "rope", "residual_stream")
)
WORKGROUP = "workgroup/layer", "workgroup/product", "workgroup/attention"


class Matrix(NamedTuple):
    """Where a matrix lies in a buffer of weights. It mirrors the struct in matrix.wgsl."""

    format: int
    bits: int
    groups: int
    start: int
    first: int
    stride: int
    pitch: int = 1


Constant = bool | int | float | Matrix | tuple[int, ...]
Constants = Mapping[str, Constant]


class Shader(NamedTuple):
    """The parts of a `CompiledKernel` by which two kernels are the same."""

    variants: tuple[Variant, ...]
    bindings: tuple[Binding, ...]


def build_shader(file: str, libraries: tuple[str, ...], constants: Constants) -> Shader:
    """The kernel in `file`, with what it uses of `libraries`, the shared files and `constants`."""
    return _built(file, libraries, tuple(constants.items()))


@functools.lru_cache(maxsize=256)  # The layers of a model mostly ask for the same kernels.
def _built(
    file: str, libraries: tuple[str, ...], constants: tuple[tuple[str, Constant], ...]
) -> Shader:
    library = WgslLibrary(
        *(_declared(name, value) for name, value in constants),
        *(load(_KERNELS, each) for each in (*libraries, *_SHARED)),
        standard_library("strict"),
    )
    linked = link(load(_KERNELS, file), library)
    return Shader((Variant("wgsl", unroll(linked.text, dict(constants))),), linked.bindings)


@functools.lru_cache(maxsize=1024, typed=True)
def _declared(name: str, value: Constant) -> tuple[Declaration, ...]:
    return parse(f"const {name} = {_literal(value)};\n", "the schedule's constants")


def _literal(value: Constant) -> str:
    if isinstance(value, tuple):
        kind = "Matrix" if isinstance(value, Matrix) else "array"
        return f"{kind}({', '.join(map(_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:d}u" if isinstance(value, int) else f"{value!r}f"
