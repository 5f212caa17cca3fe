"""Links the files in `kernels/` into a `Kernel`, for one model's sizes.

WGSL has no imports, so a file names the shared files that it needs on a `// uses:` line. Bindings
are numbered here, in the order that they appear, and constants are defined here if they are used.

A loop that is marked `// Unrolled.` is written out here. Drivers leave long bodies rolled, and an
array that such a loop indexes then lies in memory, and not in registers. One that is marked
`// Unrolled, unless ROLLED.` may get a bound that no driver can see through.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Mapping
from importlib import resources
from typing import NamedTuple, cast

from wgfuse.compiler.emit.wgsl import library
from wgfuse.core.program import Binding, Variant

_USES = re.compile(r"^// uses: (.*)$", re.MULTILINE)
_BINDING = re.compile(r"^var<storage, (read|read_write)> (\w+)", re.MULTILINE)
_OPTIONAL = re.compile(r"(; \w+\+\+\) \{)  // Unrolled, unless ROLLED\.")
_UNROLLED = re.compile(
    r"^( +)for \(var (\w+) = 0u; \2 < (\w+); \2\+\+\) \{  // Unrolled\.\n(.*?)^\1\}\n",
    re.MULTILINE | re.DOTALL,
)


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


def link(name: str, constants: Constants, *more: str) -> Linked:
    """`more` are files that the schedule chose for it."""
    source, bindings, used, bounds = _assembled(name, *more)
    counts = tuple((bound, cast(int, constants[bound])) for bound in bounds)
    source = _unrolled(source, counts, bool(constants["ROLLED"]))
    lines = (
        f"const {key} = {_literal(value)};\n" for key, value in constants.items() if key in used
    )
    return Linked((Variant("wgsl", "".join(lines) + "\n" + source),), bindings)


@functools.lru_cache(maxsize=256)
def _unrolled(source: str, bounds: tuple[tuple[str, int], ...], rolled: bool) -> str:
    def written_out(loop: re.Match[str]) -> str:
        indent, index, bound, body = loop.groups()
        count, body = dict(bounds).get(bound) or int(bound), _UNROLLED.sub(written_out, body)
        passes = (f"{indent}{{\n{indent}    const {index} = {i}u;\n{body}" for i in range(count))
        return "".join(f"{each}{indent}}}\n" for each in passes)

    source = _OPTIONAL.sub(r" + status.zero\1" if rolled else r"\1  // Unrolled.", source)
    return _UNROLLED.sub(written_out, source)


def _literal(value: Constant) -> str:
    if isinstance(value, Matrix | list):
        kind = "Matrix" if isinstance(value, Matrix) else "array"
        return f"{kind}({', '.join(map(_literal, value))})"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:d}u" if isinstance(value, int) else f"{value!r}f"


@functools.cache
def _assembled(*names: str) -> tuple[str, tuple[Binding, ...], frozenset[str], list[str]]:
    """Its source, its bindings but for the status, the names that it uses, and those of them that
    are the bounds of unrolled loops."""
    source, numbers = _source(*names), itertools.count()
    _, *declared = _BINDING.findall(source)  # The runner binds the status itself.
    return (
        _BINDING.sub(lambda match: f"@group(0) @binding({next(numbers)}) {match[0]}", source),
        tuple(Binding(buffer, access == "read_write") for access, buffer in declared),
        frozenset(re.findall(r"\w+", re.sub("//.*", "", source))),
        re.findall(r"< ([A-Z]\w*);.*// Unrolled", source),
    )


def _source(name: str, *more: str) -> str:
    """A kernel with no entry point of its own gets that of tick.wgsl."""
    opening = ["shared/status"] if "@compute" in _read(name) else ["shared/status", "shared/tick"]
    texts, pending = {path: _read(path) for path in (*opening, name, *more)}, [name]
    while pending:
        for line in _USES.findall(texts[pending.pop()]):
            paths = (each if "/" in each else f"shared/{each}" for each in line.split(", "))
            new = [path for path in paths if path not in texts]
            texts |= {path: _read(path) for path in new}
            pending += new
    text = "\n".join(texts.values())
    return text + library.called_by(text, ("strict",))


def _read(path: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{path}.wgsl").read_text("utf-8")
