"""`Room`: where Python processes and browser tabs that run one problem exchange migrants."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from wgfuse.core.extras import require
from wgfuse.core.links import hub_url
from wgfuse.evolve.rooms import RoomSession, SharedProblem

_CODE = re.compile(r"[0-9a-f]{32}")


def _split(link: str) -> tuple[str, str]:
    """Some mail programs escape the #. In a path, the code would end up in a proxy's log."""
    address, _, code = link.strip().replace("%23", "#").partition("#")
    return address, code


class Room:
    """A meeting place for searches of the same problem, in Python processes and browser tabs.

    Pass it to `minimize` or `maximize` as `room=`. The searches in a room, which are called peers,
    send one another their best candidates over WebRTC. A hub (see `wgfuse hub`) introduces them,
    and never sees a candidate. Peers must have the same objective, bounds, `args` and precision,
    but their methods, populations and seeds may differ. It needs the `p2p` extra.

    ```python
    room = wgfuse.cluster.Room.create("https://hub.example.org")
    print(room.link)  # Others join with `Room(link)`.
    result = wgfuse.minimize(cost, bounds, room=room, time_limit=600)
    ```

    Whoever has the link can join, and can see the peers' best candidates and network addresses. A
    room is connected only while a search runs, and the search goes on alone if the connection
    fails. The logger `"wgfuse.cluster"` reports such trouble as warnings, and reports peers that
    join and leave at the level INFO.

    Args:
        link: The room's link, as in `https://hub.example.org/room#CODE`. The code has 32
            hexadecimal digits.

    Attributes:
        hub: The URL of the room's hub.

    Raises:
        ValueError: If `link` does not have that form.
        ImportError: If the `p2p` extra is not installed.
    """

    def __init__(self, link: str) -> None:
        if not isinstance(link, str):
            raise TypeError(f"A room's link must be a string, not {type(link).__name__}.")
        address, code = _split(link)
        if _CODE.fullmatch((address or code).lower()):
            raise ValueError("That is a code alone. A room's link is HUB/room#CODE.")
        self.hub: str = hub_url(address)
        self._code = code.lower()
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
        """Makes a new room, with a random code. The hub is not contacted until a search joins.

        Args:
            hub: The URL of a hub, such as `"http://localhost:8080"`.
        """
        if not isinstance(hub, str):
            raise TypeError(f"A hub's URL must be a string, not {type(hub).__name__}.")
        if _split(hub)[1]:
            raise ValueError("That is a room's link. To join it, use `Room(LINK)`, or --room.")
        return cls(f"{hub_url(hub)}/room#{secrets.token_hex(16)}")

    @property
    def link(self) -> str:
        """The link with which others join: in a browser, with `Room(link)`, or with `--room`."""
        return f"{self.hub}/room#{self._code}"

    def __repr__(self) -> str:
        """It leaves out the code, as it may end up in a log."""
        return f"<Room at {self.hub}>"

    @contextmanager
    def open_session(self, problem: SharedProblem) -> Iterator[RoomSession]:
        """Connects to the peers for one search. `minimize` uses this, so you need not."""
        from wgfuse.cluster.mesh import Mesh

        mesh = Mesh(self.hub, self._code, problem)
        try:
            yield mesh
        finally:
            mesh.leave()
