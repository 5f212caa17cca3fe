"""Functions for wgfuse's own kernels, whose meaning in a kernel the library supplies."""

from typing import Any


def own(row: Any) -> Any:
    """`row`, for a user's function that may write to it. A kernel copies it only if one does."""
    return row.copy()


def as_score(objective: Any, value: Any) -> float:
    """What `objective` returned, which must be one number."""
    return float(value)
