"""References that let a cache tell when everyone else has dropped an object."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable

Reference = Callable[[], object]


class _Strong:
    """A reference to an object that takes no weak one, such as an instance with slots."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __call__(self) -> object:
        return self._value

    def count(self) -> int:
        return sys.getrefcount(self._value)


_ALONE = _Strong([]).count()

# All share one for each object, so that it adds only one to the object's count.
_strong: weakref.WeakValueDictionary[int, _Strong] = weakref.WeakValueDictionary()


def reference(value: object, on_drop: Callable[[object], object] | None = None) -> Reference:
    """A weak one if possible. Otherwise `on_drop` is never called, and one must ask `dropped`."""
    try:
        return weakref.ref(value, on_drop)
    except TypeError:
        return _strong.setdefault(id(value), _Strong(value))


def dropped(held: Reference) -> bool:
    return held.count() <= _ALONE if isinstance(held, _Strong) else held() is None
