"""`Room`: where Python processes and browser tabs that run one problem trade their champions."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from wgfuse.core.extras import require
from wgfuse.core.links import hub_url
from wgfuse.evolve.company import Terms, Visit

_CODE = re.compile(r"[0-9a-f]{32}")


def _split(link: str) -> tuple[str, str]:
    """Some mail programs escape the #. In a path, the code would end up in a proxy's log."""
    address, _, code = link.strip().replace("%23", "#").partition("#")
    return address, code


class Room:
    """For `minimize(..., room=...)`. Whoever has its link can join, and see the best candidates.

    It connects only while a search runs. What happens there goes to the logger "wgfuse.cluster":
    trouble as warnings, and comings and goings at the level INFO.

    Args:
        link: As in `https://hub.example.org/room#CODE`, where the code has 32 hex digits.
    """

    def __init__(self, link: str) -> None:
        if not isinstance(link, str):
            raise TypeError(f"A room's link must be a string, not {type(link).__name__}.")
        address, code = _split(link)
        if _CODE.fullmatch((address or code).lower()):
            raise ValueError("That is a code alone. A room's link is HUB/room#CODE.")
        self.hub, self._code = hub_url(address), code.lower()
        if not _CODE.fullmatch(self._code):
            found = f"a wrong one, of {len(code)} characters" if code else "none"
            raise ValueError(
                f"A room's link ends in #CODE, with a code of 32 hex digits, and this has {found}. "
                "To make a room, use `Room.create(HUB)`, or --hub."
            )
        for module in "aiortc", "websockets":
            require(module, "p2p", "A room")

    @classmethod
    def create(cls, hub: str) -> Self:
        """A new room at that hub, which hears of it only when someone joins."""
        if not isinstance(hub, str):
            raise TypeError(f"A hub's URL must be a string, not {type(hub).__name__}.")
        if _split(hub)[1]:
            raise ValueError("That is a room's link. To join it, use `Room(LINK)`, or --room.")
        return cls(f"{hub_url(hub)}/room#{secrets.token_hex(16)}")

    @property
    def link(self) -> str:
        return f"{self.hub}/room#{self._code}"

    def __repr__(self) -> str:
        """Without the code, as this may end up in a log."""
        return f"<Room at {self.hub}>"

    @contextmanager
    def visit(self, terms: Terms) -> Iterator[Visit]:
        from wgfuse.cluster.mesh import Mesh

        mesh = Mesh(self.hub, self._code, terms)
        try:
            yield mesh
        finally:
            mesh.leave()
