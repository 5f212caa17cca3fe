"""The WGSL that is written by hand: the frame of every kernel, and the functions it may call."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from importlib import resources

_FUNCTION = re.compile(
    r"^(?:(?://|var<|const ).*\n)*fn (wg_\w+)\(.*\n(?:(?!\}).*\n)*\}\n", re.MULTILINE
)


@functools.cache
def file(name: str) -> str:
    return (resources.files(__package__) / f"{name}.wgsl").read_text(encoding="utf-8")


@functools.cache
def functions(extras: tuple[str, ...] = ()) -> dict[str, str]:
    """Each function of the library, with the lines above it. A later one replaces an earlier."""
    names = ["integers", "floats", "elementary", "fast_math", "random", "tally"]
    names += ["pairs", "soft_float64", "float64", *extras]
    return functions_in("".join(map(file, names)))


def functions_in(text: str) -> dict[str, str]:
    return {match[1]: match[0] for match in _FUNCTION.finditer(text)}


def called_by(source: str, extras: tuple[str, ...], more: Mapping[str, str] = {}) -> str:
    """The functions that `source` calls, and those that they call, of the library and `more`."""
    needed: set[str] = set()
    known, pending = {**functions(extras), **more}, [source]
    while pending:
        for name in set(re.findall(r"\b(wg_\w+)\(", pending.pop())) - needed:
            needed.add(name)
            pending.append(known.get(name, ""))
    return "".join(f"\n{text}" for name, text in known.items() if name in needed)


@functools.cache
def words() -> frozenset[str]:
    """All that the files say outside their comments."""
    paths = (each for each in resources.files(__package__).iterdir() if each.name.endswith(".wgsl"))
    text = "".join(path.read_text(encoding="utf-8") for path in paths)
    return frozenset(re.findall(r"\w+", re.sub("//.*", "", text)))
