"""The hand-written WGSL round a compiled function: its entry point, and what that calls.

kernel.wgsl is a template for the kernel, and one of the two `_entry` files adds its entry point.
close_tick and the `run_` files are runs of statements for that, and workgroup_words goes among its
bindings. The other files are linked as a library.
"""

from __future__ import annotations

import functools
from importlib import resources

from wgfuse.core.tuning import Tuning
from wgfuse.core.wgsl import library as standard
from wgfuse.core.wgsl.linker import WgslLibrary, load, read
from wgfuse.core.wgsl.syntax import tokenize


def template(name: str) -> str:
    return read(__name__, name)


def library_for(tuning: Tuning, refills: bool = False) -> WgslLibrary:
    """All that a compiled kernel may call, in the forms that suit a device."""
    overrides = {
        "int64": tuning.int64,
        "native_pairs": tuning.int64 and not tuning.nvidia,
        "native_float64": tuning.float64,
        "strict": tuning.strict,
    }
    own = ("nvidia",) * tuning.nvidia + ("refilling",) * refills
    return _library(tuple(name for name in overrides if overrides[name]), own)


@functools.cache
def _library(overrides: tuple[str, ...], own_overrides: tuple[str, ...]) -> WgslLibrary:
    own = load(__name__, "counting", "team", "pausing", "tally", "workgroup", "records")
    library = WgslLibrary(own, standard.standard_library(*overrides))
    return library.overridden_by(load(__name__, *own_overrides)) if own_overrides else library


@functools.cache
def reserved_names() -> frozenset[str]:
    """A kernel's function must not hide a name that this WGSL uses, nor be hidden by one."""
    tokens: set[str] = set()
    for package in __name__, standard.__name__:
        for path in resources.files(package).iterdir():
            if path.name.endswith(".wgsl"):
                tokens.update(tokenize(read(package, path.name.removesuffix(".wgsl"))))
    return frozenset(tokens)
