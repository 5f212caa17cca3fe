"""`wgfuse hub`."""

import os
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from wgfuse.cli.terminal import notes, plain_errors, results
from wgfuse.core.extras import require
from wgfuse.core.files import expanded
from wgfuse.hub.rate_limits import REQUESTS, SUBMISSIONS


def _rooms(text: str, metavar: str) -> Any:
    return typer.Option(
        metavar=metavar, help=f"{text} It may be repeated.", rich_help_panel="Rooms"
    )


def hub(
    db: Annotated[Path, typer.Option(help="The SQLite file. It is made if it is missing.")] = Path(
        "wgfuse-hub.db"
    ),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8080,
    proxy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS",
            help="A proxy's address or network, whose X-Forwarded-For counts. It may be repeated.",
        ),
    ] = None,
    max_requests: Annotated[
        int, typer.Option(min=1, help="From one address, a minute.")
    ] = REQUESTS,
    max_submissions: Annotated[
        int, typer.Option(min=1, help="From one address, an hour.")
    ] = SUBMISSIONS,
    page: Annotated[
        list[Path] | None, _rooms("An exported search, to offer beside the demos.", "FILE")
    ] = None,
    stun: Annotated[list[str] | None, _rooms("A STUN server, for peers behind NAT.", "URL")] = None,
    turn: Annotated[
        list[str] | None, _rooms("A TURN server, for peers that cannot reach each other.", "URL")
    ] = None,
    turn_user: Annotated[
        str | None,
        typer.Option(
            help="Its user. WGFUSE_TURN_PASSWORD has the password.", rich_help_panel="Rooms"
        ),
    ] = None,
    hide: Annotated[
        list[int] | None,
        typer.Option(metavar="ID", help="Hide a result, and exit. The hub may be running."),
    ] = None,
    unhide: Annotated[
        list[int] | None, typer.Option(metavar="ID", help="Show it again, and exit.")
    ] = None,
) -> None:
    """Serve a site with live demos, rooms, the benchmark for browsers, and everyone's results."""
    with plain_errors():
        for module in "fastapi", "uvicorn", "websockets":
            require(module, "hub", "The hub")
        db = expanded(db)
        if hide or unhide:
            return _moderate(db, hide or [], unhide or [])
        from wgfuse.hub.app import serve
        from wgfuse.hub.hosted_pages import exports
        from wgfuse.hub.ice import ice_servers

        password = os.environ.get("WGFUSE_TURN_PASSWORD")
        servers, own = ice_servers(stun or [], turn or [], turn_user, password), exports(page or [])

        def ready(url: str) -> None:
            notes.print(f"Serving {db} at {url} (Ctrl-C stops it)", soft_wrap=True)
            for each in own:
                notes.print(f"  {url}{each.path}", soft_wrap=True)

        serve(db, host, port, proxy or [], max_requests, max_submissions, ready, own, servers)


def _moderate(db: Path, hide: list[int], unhide: list[int]) -> None:
    from wgfuse.hub.database import Database
    from wgfuse.hub.store import ResultStore

    if both := {*hide} & {*unhide}:
        raise ValueError(f"Result {min(both)} is given to both --hide and --unhide.")
    db.stat()  # A slip in its name should not make an empty one.
    changes = dict.fromkeys(hide, True) | dict.fromkeys(unhide, False)
    with closing(Database(db)) as database:
        ResultStore(database).hide(changes)
    for id, hidden in changes.items():
        results.print(f"Result {id} is {'hidden' if hidden else 'public'}.")
