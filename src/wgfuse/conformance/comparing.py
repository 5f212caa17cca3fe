"""Compares what a device gave with what is right, and says where they differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgfuse.core.precision import Precision
from wgfuse.core.random import Random
from wgfuse.fusion.fused import fuse
from wgfuse.runtime.device import Device


class Mismatch(Exception):
    """A device gave a wrong answer."""


def expect(what: str, found: ArrayLike, right: ArrayLike, within: ArrayLike = 0) -> None:
    """Infinities must be equal, and NaNs in the same places. `within` is an absolute error."""
    ours, theirs = np.asarray(found), np.asarray(right)
    if ours.shape != theirs.shape:
        raise Mismatch(f"{what} has the shape {ours.shape}, and should have {theirs.shape}")
    with np.errstate(all="ignore"):
        close = (ours == theirs) | ((ours != ours) & (theirs != theirs))
        if theirs.dtype.kind == "f":
            close |= np.isfinite(theirs) & (abs(ours - theirs) <= within)
    if wrong := np.argwhere(~np.atleast_1d(close)).tolist():
        at = tuple(wrong[0])
        raise Mismatch(
            f"{what}{list(at)} is {np.atleast_1d(ours)[at].item()!r}, and should be "
            f"{np.atleast_1d(theirs)[at].item()!r} ({len(wrong)} of {close.size} are wrong)"
        )


def expect_as_in_python(
    device: Device,
    function: Callable[..., dict[str, Any]],
    rows: Any,
    *shared: object,
    dtype: Precision = "float64",
    ulps: float = 0,
    absolute: float = 0,
) -> None:
    """Each of its results may be off by so many units in its last place, plus `absolute`."""
    found = fuse(function, dtype=dtype).map(rows, *shared, device=device)

    def arguments(row: int) -> Sequence[object]:
        return [it.stream(row, dtype=dtype) if isinstance(it, Random) else it for it in shared]

    with np.errstate(all="ignore"):
        results = [function(row, *arguments(number)) for number, row in enumerate(rows)]
        for name, ours in found.items():
            right = np.array([each[name] for each in results]).astype(ours.dtype)
            within = ulps * np.spacing(abs(right)) + absolute if right.dtype.kind == "f" else 0
            expect(f"`{name}`", ours, right, within)
