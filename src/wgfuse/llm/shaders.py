"""Links the files in `kernels/` into a `Kernel`, for one model's sizes.

WGSL has no imports, so a file names the shared files that it needs on a `// uses:` line. Bindings
are numbered here, in the order that they appear, and constants are defined here if they are used.
A shared file with a twin named `*.subgroups.wgsl` gives the kernel a second variant.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping
from importlib import resources
from importlib.resources.abc import Traversable
from typing import NamedTuple

from wgfuse.compiler.emit.wgsl import library
from wgfuse.core.program import Binding, Variant
from wgfuse.core.tuning import SUBGROUPS

_USES = re.compile(r"^// uses: (.*)$", re.MULTILINE)
_BINDING = re.compile(r"^var<storage, (read|read_write)> (\w+)", re.MULTILINE)


class Matrix(NamedTuple):
    """As in matrix.wgsl."""

    format: int
    bits: int
    start: int
    first: int
    stride: int


Constant = bool | int | float | Matrix
Constants = Mapping[str, Constant]


class Linked(NamedTuple):
    variants: tuple[Variant, ...]
    bindings: tuple[Binding, ...]


def link(name: str, constants: Constants) -> Linked:
    plain, fast = _source(name, ""), _source(name, SUBGROUPS)
    used = _names_in(plain)
    lines = (
        f"const {key} = {_literal(value)};\n" for key, value in constants.items() if key in used
    )
    header = "".join(lines) + "\n"
    variants = [Variant("wgsl", header + _numbered(plain))]
    if fast != plain and constants["LANES"] != 1:
        variants.insert(0, Variant("wgsl", header + _numbered(fast), (SUBGROUPS,)))
    _, *declared = _BINDING.findall(plain)  # The runner binds the status itself.
    bindings = (Binding(buffer, access == "read_write") for access, buffer in declared)
    return Linked(tuple(variants), tuple(bindings))


def _literal(value: Constant) -> str:
    if isinstance(value, Matrix):
        return f"Matrix({', '.join(map(_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:d}u" if isinstance(value, int) else f"{value!r}f"


def _path(*names: str) -> Traversable:
    return resources.files(__package__).joinpath("kernels", *names)


@functools.cache
def _source(name: str, feature: str) -> str:
    texts = {"tick": _shared("tick", feature), name: _path(f"{name}.wgsl").read_text("utf-8")}
    pending = [name]
    while pending:
        for line in _USES.findall(texts[pending.pop()]):
            new = [each for each in line.split(", ") if each not in texts]
            texts |= {each: _shared(each, feature) for each in new}
            pending += new
    text = "\n".join(texts.values())
    return text + library.called_by(text, ())


def _shared(name: str, feature: str) -> str:
    twin = _path("shared", f"{name}.{feature}.wgsl")
    return (twin if twin.is_file() else _path("shared", f"{name}.wgsl")).read_text("utf-8")


@functools.cache
def _names_in(source: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", re.sub("//.*", "", source)))


@functools.cache
def _numbered(source: str) -> str:
    numbers = itertools.count()
    return _BINDING.sub(lambda match: f"@group(0) @binding({next(numbers)}) {match[0]}", source)
