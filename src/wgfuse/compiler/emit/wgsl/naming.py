"""Identifiers for generated source: the user's own names, made legal and unique."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable

# The keywords and reserved words of the WGSL specification, then the names that emitted code uses.
_WGSL = """
alias break case const const_assert continue continuing default diagnostic discard else enable
false fn for if let loop override requires return struct switch true var while
NULL Self abstract active alignas alignof as asm asm_fragment async attribute auto await become
binding_array cast catch class co_await co_return co_yield coherent column_major common compile
compile_fragment concept const_cast consteval constexpr constinit crate debugger decltype delete
demote demote_to_helper do dynamic_cast enum explicit export extends extern external fallthrough
filter final finally friend from fxgroup get goto groupshared highp impl implements import inline
instanceof interface layout lowp macro macro_rules match mediump meta mod module move mut mutable
namespace new nil noexcept noinline nointerpolation non_coherent noncoherent noperspective null
nullptr of operator package packoffset partition pass patch pixelfragment precise precision premerge
priv protected pub public readonly ref regardless register reinterpret_cast require resource
restrict self set shared sizeof smooth snorm static static_assert static_cast std subroutine super
target template this thread_local throw trait try type typedef typeid typename typeof union unless
unorm unsafe unsized use using varying virtual volatile wgsl where with writeonly yield
array atomic bool f16 f32 f64 i32 i64 u32 u64 ptr sampler vec2 vec3 vec4 vec2f vec2u vec4u
abs arrayLength bitcast ceil clamp exp floor fma max min round select sqrt trunc status main Status
subgroupShuffle subgroupShuffleXor read read_write storage uniform private function workgroup
atomicAdd atomicLoad storageBarrier workgroupBarrier
"""

RESERVED = frozenset(_WGSL.split())


def _ascii(character: str) -> str:
    """θ becomes theta, and é becomes e."""
    if character.isascii():
        return character
    title = unicodedata.name(character, "U").split(" WITH ")[0]
    return title.split()[-1].lower()


class Names:
    def __init__(self, taken: Iterable[str]) -> None:
        self._taken = {*RESERVED, *taken}
        self._uses: Counter[str] = Counter()

    def fresh(self, hint: str, avoid: Container[str] = ()) -> str:
        """A new identifier. The prefix `wg_` is kept for the library's own functions."""
        stem = re.sub(r"\W", "_", "".join(map(_ascii, hint)), flags=re.ASCII).lstrip("_")
        if stem.startswith("wg_") or stem[:1].isdigit():
            stem = f"v_{stem}"
        name = stem
        while not name or name in self._taken or name in avoid:
            self._uses[stem] += 1
            name = f"{stem}_{self._uses[stem]}" if stem else f"t{self._uses[stem]}"
        self._taken.add(name)
        return name
