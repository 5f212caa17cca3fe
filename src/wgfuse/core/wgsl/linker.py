"""Links a kernel with the declarations that it needs, as WGSL has no imports.

It works like the linker of a C program. The kernel's own source is kept whole. Any name that it
uses and does not declare is looked up in a `WgslLibrary`, and so are the names which that
declaration uses in turn. The rest of the library is left out, so that a driver has less to compile.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import resources
from typing import NamedTuple

from wgfuse.core.program import Binding
from wgfuse.core.wgsl.syntax import PREDECLARED, Declaration, WgslError, parse, tokenize

ENTRY_POINT = "main"


class WgslLibrary:
    """Declarations that a kernel gets if it uses them. No two may have the same name.

    A `const_assert` comes along with any other declaration from its file.
    """

    def __init__(self, *sources: Iterable[Declaration]) -> None:
        self._declarations = [each for source in sources for each in source]
        self._by_name = _index(self._declarations)

    def __iter__(self) -> Iterator[Declaration]:
        return iter(self._declarations)

    def get(self, name: str) -> Declaration | None:
        return self._by_name.get(name)

    def overridden_by(self, source: Sequence[Declaration]) -> WgslLibrary:
        """With the declarations of `source`, which replace any here that have the same names."""
        replaced = _index(source)
        return WgslLibrary((each for each in self if each.name not in replaced), source)


class LinkedSource(NamedTuple):
    text: str
    bindings: tuple[Binding, ...]  # Those that the linker numbered, from 1.
    declarations: tuple[Declaration, ...]

    def users_of(self, name: str) -> list[str]:
        """The names of the declarations that refer directly to `name`."""
        return [each.name for each in self.declarations if name in each.uses]


def link(
    source: Sequence[Declaration],
    library: WgslLibrary,
    generate: Callable[[str], str | None] = lambda name: None,
) -> LinkedSource:
    """Joins a kernel's source with what it needs, and numbers its storage buffers.

    A `var<storage>` with no attributes gets the next binding of group 0, starting from 1, as the
    status buffer has binding 0.

    Args:
        source: The kernel. If it has no `main`, that must be in the library.
        library: Where to look for the names that the kernel does not declare.
        generate: Gives the WGSL for a name that is not in the library either, or else `None`. It
            is for functions that are too costly to make unless they are used.

    Raises:
        WgslError: If a name has no definition, or has two.
    """
    defined = _index(source)
    for name, declaration in defined.items():
        if other := library.get(name):
            raise _defined_twice(other, declaration)

    generated: list[Declaration] = []
    assertions = [each for each in library if each.kind == "const_assert"]
    reached, pending = set(source), list(source)

    def require(name: str, user: Declaration | None) -> None:
        found = library.get(name)
        if found:
            new = [found, *(each for each in assertions if each.origin == found.origin)]
        elif name in PREDECLARED:
            return
        else:
            generated.extend(new := list(parse(generate(name) or "", f"the generated `{name}`")))
        defined.update((each.name, each) for each in new)
        if name not in defined:
            where = f"{user.where}: " if user else ""
            raise WgslError(f"{where}`{name}` is not defined.")
        pending.extend(each for each in new if each not in reached)
        reached.update(new)

    if ENTRY_POINT not in defined:
        require(ENTRY_POINT, None)
    while pending:
        user = pending.pop()
        for name in sorted(user.uses):
            if name not in defined:
                require(name, user)
    generated.sort(key=lambda each: each.origin)
    return _written(source, [*(each for each in library if each in reached), *generated])


@functools.cache
def read(package: str, name: str) -> str:
    """The text of the file `name`.wgsl in a package."""
    return resources.files(package).joinpath(f"{name}.wgsl").read_text("utf-8")


@functools.cache
def load(package: str, *names: str) -> tuple[Declaration, ...]:
    """The declarations in some of a package's files."""
    return tuple(each for name in names for each in parse(read(package, name), f"{name}.wgsl"))


def _index(declarations: Iterable[Declaration]) -> dict[str, Declaration]:
    by_name: dict[str, Declaration] = {}
    for each in declarations:
        if each.name and by_name.setdefault(each.name, each) is not each:
            raise _defined_twice(by_name[each.name], each)
    return by_name


def _defined_twice(first: Declaration, second: Declaration) -> WgslError:
    return WgslError(f"{second.where}: `{second.name}` is already defined in {first.where}.")


def _written(own: Sequence[Declaration], imported: Sequence[Declaration]) -> LinkedSource:
    declarations, pieces, bindings = (*own, *imported), [], []
    for number, each in enumerate(declarations):
        if number < len(own):
            pieces.append(each.preamble)
        elif each.preamble or not number or each.origin != declarations[number - 1].origin:
            pieces.append("\n")
        pieces.append(each.comment)
        if each.kind == "var" and (tokens := tokenize(each.code))[:3] == ["var", "<", "storage"]:
            bindings.append(Binding(each.name, writable=tokens[3:5] == [",", "read_write"]))
            pieces.append(f"@group(0) @binding({len(bindings)}) ")
        pieces.append(each.code)
    return LinkedSource("".join(pieces), tuple(bindings), declarations)
