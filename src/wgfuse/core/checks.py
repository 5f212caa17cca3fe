"""Checks of the arguments that users pass, with one rule and one wording for the whole package.

- NumPy's scalars and its arrays of no dimensions count as the Python values that they hold.
- `True` and `False` are not numbers. Where a number is wanted, one is nearly always a mistake.
- `16.0` is not an integer, as it is not for `range` or for the shape of an array.
- NaN is in no range.

A value of the wrong type raises `TypeError`, and any other bad value raises `ValueError`. Each
check returns a plain Python value. Its `name` is a parameter's, such as "top_k", which the message
puts in backquotes, or a phrase that can begin a sentence, such as "The energy".
"""

from __future__ import annotations

import math
import numbers
import operator
import secrets
from collections.abc import Iterable
from typing import Any, SupportsIndex, TypeVar

import numpy as np

Choice = TypeVar("Choice", bound=str | None)


def is_integer(value: object) -> bool:
    """Whether `value` is an integer by the rules above, for callers that word their own error."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, SupportsIndex):
        return False
    try:
        operator.index(value)
    except TypeError:  # Arrays and tensors have `__index__` whatever their shape and dtype.
        return False
    return True


def is_number(value: object) -> bool:
    """Whether `value` is an integer or any other real number, infinities and NaN included."""
    value = _scalar(value)
    # NumPy registers its durations as integers.
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.timedelta64)


def integer(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> int:
    """Checks that `value` is an integer from `least` to `most`, both included."""
    if not is_integer(value):
        raise TypeError(f"{_subject(name)} must be an integer, not {value!r}.")
    whole = operator.index(value)
    _check_range(name, whole, least, most)
    return whole


def number(
    name: str, value: Any, least: float = -math.inf, most: float = math.inf, *, unit: str = ""
) -> float:
    """Checks that `value` is a number from `least` to `most`, both included.

    So an infinity passes only on a side that has no limit. `unit`, such as "seconds", follows the
    limits in the message.
    """
    real = _real(name, value)
    _check_range(name, _scalar(value), least, most, unit)
    return real


def positive(name: str, value: Any, *, finite: bool = True) -> float:
    """Checks that `value` is a number above zero. With `finite=False` it may be infinite."""
    real = _real(name, value)
    if not real > 0 or (finite and real == math.inf):
        raise ValueError(f"{_subject(name)} must be a positive number, not {_scalar(value)}.")
    return real


def flag(name: str, value: object) -> bool:
    """Checks that `value` is `True` or `False`."""
    if not isinstance(truth := _scalar(value), bool):
        raise TypeError(f"{_subject(name)} must be True or False, not {value!r}.")
    return truth


def choice(name: str, value: object, choices: Iterable[Choice]) -> Choice:
    """Checks that `value` is one of `choices`, which are strings or `None`."""
    choices = list(choices)
    if isinstance(value, str | None) and value in choices:
        return choices[choices.index(value)]
    *others, last = ["None" if each is None else f'"{each}"' for each in choices]
    listed = f"{', '.join(others)} or {last}" if others else last
    raise ValueError(f"{_subject(name)} must be {listed}, not {value!r}.")


def seed(value: Any) -> int:
    """Checks a seed of 64 bits. For `None`, it draws one from the operating system."""
    if value is None:
        return secrets.randbits(64)
    if not is_integer(value):
        raise TypeError(f"A seed must be an integer or None, not {value!r}.")
    if not 0 <= (whole := operator.index(value)) < 2**64:
        raise ValueError(f"A seed must be from 0 to 2**64 - 1, not {whole}.")
    return whole


def _scalar(value: Any) -> Any:
    is_numpy = isinstance(value, np.generic | np.ndarray) and value.ndim == 0
    return value.item() if is_numpy and value.dtype.kind in "biuf" else value


def _real(name: str, value: Any) -> float:
    if not is_number(value):
        raise TypeError(f"{_subject(name)} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:  # Python's integers go beyond the largest float.
        return math.inf if value > 0 else -math.inf


def _check_range(name: str, value: float, least: float, most: float, unit: str = "") -> None:
    if least <= value <= most:
        return
    if least == -math.inf:
        wanted = "a number" if most == math.inf else f"at most {_limit(most)} {unit}"
    elif most == math.inf:
        wanted = f"at least {_limit(least)} {unit}"
    else:
        wanted = f"from {_limit(least)} to {_limit(most)} {unit}"
    given = f"{value:,}" if isinstance(value, int) else value
    raise ValueError(f"{_subject(name)} must be {wanted.rstrip()}, not {given}.")


def _limit(limit: float) -> str:
    return f"{limit:,}".removesuffix(".0")


def _subject(name: str) -> str:
    return name if " " in name or name[0].isupper() else f"`{name}`"
