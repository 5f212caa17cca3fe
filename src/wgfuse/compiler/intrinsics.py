"""What wgfuse's own code in the Python subset can use, and whose meaning the compiler supplies."""

from typing import Any, ClassVar

import numpy as np


class Surrogate:
    """The base of a frozen dataclass that takes the place of one of Python's or pandas' classes.

    Its instances have no identity: to the compiler they are just their fields.
    """

    title: ClassVar[str]  # What messages call it.
    original: ClassVar[str]  # The name of the class that it stands for.
    hint: ClassVar[str]  # What to do about a method that it lacks.


def own(row: Any) -> Any:
    """`row`, for a user's function that may write to it. A kernel copies it only if one does."""
    return row.copy()


def as_score(objective: Any, value: Any) -> float:
    """What `objective` returned, which must be one number."""
    return float(value)


def halt() -> None:
    """Makes this tick a run's last. Only a stage's last kernel may call it, on one thread."""
    raise NotImplementedError("Only a kernel can halt.")


# The bits of a float64


def high_word(x: Any) -> np.int32:
    """The sign, the exponent, and the first 20 bits of the fraction."""
    return np.int32(np.float64(x).view(np.int64) >> 32)


def low_word(x: Any) -> np.uint32:
    return np.uint32(np.float64(x).view(np.uint64) & 0xFFFFFFFF)


def from_words(low: Any, high: Any) -> np.float64:
    """The reverse of `low_word` and `high_word`."""
    return np.uint64((int(high) & 0xFFFFFFFF) << 32 | int(low) & 0xFFFFFFFF).view(np.float64)


def rough_reciprocal(x: Any) -> np.float64:
    """1 / x to within 2⁻¹⁹ of its size, for x from 2⁻¹²⁰ to 2¹²⁰. It is worked out in float32."""
    return from_words(0, high_word(1 / from_words(0, high_word(x))))


def rough_reciprocal_root(x: Any) -> np.float64:
    """The same for 1 / √x. Of zero, it is some finite number."""
    return from_words(0, high_word(from_words(0, high_word(x or 2.0)) ** -0.5))


def bit_window(table: int, start: Any, words: int) -> tuple[np.uint32, ...]:
    """So many words of the constant `table >> start`, the lowest first. `start` is not negative.

    A kernel picks them out with selects, so it needs no memory for the table.
    """
    return tuple(np.uint32(table >> (int(start) + 32 * i) & 0xFFFFFFFF) for i in range(words))


def is_single(x: Any) -> bool:
    """Whether a float is held in 32 bits. A kernel knows that at compile time."""
    return isinstance(x, np.float32)
