"""What wgfuse's own code in the Python subset can use, and whose meaning the compiler supplies."""

from typing import Any, ClassVar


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
