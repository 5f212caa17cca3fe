"""Cells as text, with their places in the file so that an error can point to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wgfuse.core.extras import require

MAX_BYTES = 512 * 2**20
MAX_LINE = 2**20
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 50_000_000

Row = tuple[str, ...]


def too_large(source: str, limit: str) -> TooLarge:
    return TooLarge(f"{source}: it holds more than {limit}. Split it into smaller files.")


class TooLarge(ValueError):
    """The file is past one of the limits above."""


class WorkbookNumber(str):
    """The text of a workbook's numeric cell, in which a point is always a decimal point."""

    __slots__ = ()


@dataclass(frozen=True)
class Grid:
    """The rows of a file or a sheet that are not blank."""

    source: str
    rows: Sequence[Row]
    lines: Sequence[int]
    """The number of each row, as an editor or a spreadsheet shows it."""
    separator: str = ""
    open_ended: bool = False
    """Whether the text stops without a line end, as it does when a download breaks off."""

    def refusal(self, at: int, problem: str) -> ValueError:
        return ValueError(f"{self.source}, row {self.lines[at]}: {problem}")

    def quote(self, at: int) -> str:
        return quote((self.separator or " ").join(self.rows[at]).strip(self.separator + " "))


@dataclass(frozen=True)
class Column:
    """One column of the table below the header, or a selection of its rows."""

    source: str
    index: int
    cells: Sequence[str]
    lines: Sequence[int]
    label: str = ""

    def __str__(self) -> str:
        return f"column {quote(self.label) if self.label else self.index + 1}"

    def refusal(self, at: int, problem: str) -> ValueError:
        return ValueError(f"{self.source}, row {self.lines[at]}, {self}: {problem}")

    def cite(self, at: int) -> str:
        return f"{quote(self.cells[at])} in row {self.lines[at]}"

    def take(self, rows: Sequence[int]) -> Column:
        return replace(
            self, cells=[self.cells[at] for at in rows], lines=[self.lines[at] for at in rows]
        )


def quote(text: str) -> str:
    shown = "".join(character if character.isprintable() else " " for character in text[:61])
    return f'"{shown[:57]}..."' if len(shown) > 60 else f'"{shown}"'


def spread(count: int, most: int) -> range:
    """Returns about `most` evenly spaced indices below `count`, or all of them if they are few."""
    return range(0, count, max(1, count // most))


def optional(module: str) -> Any:
    """Imports a module of the `data` extra on first use, so that importing wgfuse needs none."""
    return require(module, "data", "Reading prices")
