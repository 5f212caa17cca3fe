"""How the items of a list that lives in memory are laid out in columns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from wgfuse.compiler import dtypes
from wgfuse.compiler.dtypes import Classes, DType


@dataclass(frozen=True)
class ColumnLayout:
    """A number or, with a shape, an array or a list of numbers."""

    classes: Classes
    shape: tuple[int, ...] = ()
    listed: bool = False
    # Whether an item can be handed out as a view: no place is reused, and no two hold one array.
    viewed: bool = True

    @property
    def type(self) -> DType:
        return dtypes.dtype_of(self.classes)

    @property
    def widened(self) -> bool:
        return bool(dtypes.narrower(self.classes))

    @property
    def flagged(self) -> bool:
        """Whether a second column says which items are Python's numbers, and which NumPy's."""
        return not self.shape and dtypes.numpys(self.classes) is None


@dataclass(frozen=True)
class RecordLayout:
    """A tuple, record, dict, object or list."""

    cls: Any
    keys: tuple[Hashable, ...]
    layouts: tuple[Layout, ...]
    mutable: bool = False


@dataclass(frozen=True)
class ChoiceLayout:
    atoms: tuple[object, ...]
    payload: Layout | None


Layout = ColumnLayout | RecordLayout | ChoiceLayout
