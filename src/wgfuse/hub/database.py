"""The hub's SQLite file: how it is opened, brought up to date, read and written."""

from __future__ import annotations

import errno
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path

from wgfuse.core.errors import WgfuseError
from wgfuse.core.files import check_writable

APPLICATION_ID = 0x77676675  # "wgfu"
VERSION = 1  # migrations/N.sql takes a file from the version before to N. None is ever edited.
BUSY_SECONDS = 10.0


class Database:
    """Any thread may use it, and other processes may have the file open too."""

    def __init__(self, path: Path) -> None:
        check_writable(path)
        if path.exists() and not os.access(path, os.W_OK):  # SQLite would only read it.
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        self._path, self._lock = path.resolve(), threading.Lock()
        try:
            self._writer = self._connect("rwc")
            try:
                self._opened = self._path.stat()
                self._prepare(path)
            except BaseException:
                self.close()
                raise
        except sqlite3.Error as error:
            raise WgfuseError(f"{path} cannot be the hub's database: {error}.") from None

    def close(self) -> None:
        with self._lock:
            self._writer.close()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection whose queries all see one snapshot, and which blocks no writer."""
        with closing(self._connect("ro")) as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction. When it ends, either all of it is on the disk or none is."""
        with self._lock, self._writer:
            # SQLite would go on writing to a file that nobody could ever open again.
            if not (self._path.exists() and os.path.samestat(self._path.stat(), self._opened)):
                raise sqlite3.OperationalError("its file has been moved or deleted")
            self._writer.execute("BEGIN IMMEDIATE")
            yield self._writer

    def _connect(self, mode: str) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode={mode}",
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        connection.row_factory = sqlite3.Row
        return connection

    def _prepare(self, path: Path) -> None:
        self._writer.execute("PRAGMA synchronous = FULL")
        with self.writing() as connection:
            owner, version, tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if owner != APPLICATION_ID and (owner or version or tables):
                raise WgfuseError(f"{path} is another program's database. Choose another --db.")
            if version > VERSION:
                raise WgfuseError(
                    f"{path} has schema version {version}, and this wgfuse reads up to {VERSION}. "
                    "Upgrade wgfuse."
                )
            for number in range(version + 1, VERSION + 1):
                for statement in _migration(number):
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {number}")
        self._writer.execute("PRAGMA journal_mode = WAL")


def _migration(number: int) -> Iterator[str]:
    """Statement by statement, as `executescript` would end the transaction."""
    statement = ""
    script = (resources.files(__package__) / "migrations" / f"{number}.sql").read_text("utf-8")
    for line in script.splitlines(keepends=True):
        if sqlite3.complete_statement(statement := statement + line):
            yield statement
            statement = ""
