"""Links the files in `kernels/` into a `Kernel`, for one model's sizes.

WGSL has no imports, so a file names the shared files that it needs on a `// uses:` line. Bindings
are numbered here, in the order that they appear, and constants are defined here if they are used.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple

from wgfuse.compiler.emit.wgsl import library
from wgfuse.core.program import Binding, Variant

_USES = re.compile(r"^// uses: (.*)$", re.MULTILINE)
_BINDING = re.compile(r"^var<storage, (read|read_write)> (\w+)", re.MULTILINE)


class Matrix(NamedTuple):
    """As in matrix.wgsl."""

    format: int
    bits: int
    groups: int
    start: int
    first: int
    stride: int
    pitch: int = 1


Constant = bool | int | float | Matrix | list[int]
Constants = Mapping[str, Constant]


class Linked(NamedTuple):
    variants: tuple[Variant, ...]
    bindings: tuple[Binding, ...]


def link(name: str, constants: Constants) -> Linked:
    source, bindings, used = _assembled(name)
    lines = (
        f"const {key} = {_literal(value)};\n" for key, value in constants.items() if key in used
    )
    return Linked((Variant("wgsl", "".join(lines) + "\n" + source),), bindings)


def _literal(value: Constant) -> str:
    if isinstance(value, Matrix | list):
        kind = "Matrix" if isinstance(value, Matrix) else "array"
        return f"{kind}({', '.join(map(_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:d}u" if isinstance(value, int) else f"{value!r}f"


@functools.cache
def _assembled(name: str) -> tuple[str, tuple[Binding, ...], frozenset[str]]:
    """Its source, its bindings but for the status, and the names that it uses."""
    source, numbers = _source(name), itertools.count()
    _, *declared = _BINDING.findall(source)  # The runner binds the status itself.
    return (
        _BINDING.sub(lambda match: f"@group(0) @binding({next(numbers)}) {match[0]}", source),
        tuple(Binding(buffer, access == "read_write") for access, buffer in declared),
        frozenset(re.findall(r"\w+", re.sub("//.*", "", source))),
    )


def _source(name: str) -> str:
    """A kernel with no entry point of its own gets that of tick.wgsl."""
    own = _read(name)
    opening = ["shared/status"] if "@compute" in own else ["shared/status", "shared/tick"]
    texts, pending = {**{path: _read(path) for path in opening}, name: own}, [name]
    while pending:
        for line in _USES.findall(texts[pending.pop()]):
            paths = (each if "/" in each else f"shared/{each}" for each in line.split(", "))
            new = [path for path in paths if path not in texts]
            texts |= {path: _read(path) for path in new}
            pending += new
    text = "\n".join(texts.values())
    return text + library.called_by(text, ())


def _read(path: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{path}.wgsl").read_text("utf-8")
