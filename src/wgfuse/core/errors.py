"""The library's errors, and the places in the user's code that they point to."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A span of one source line. Columns count characters from zero."""

    file: str
    line: int
    function: str
    text: str
    start: int = 0
    stop: int = 0

    def __str__(self) -> str:
        """Laid out as in a traceback, which editors and terminals turn into a link."""
        lines = [f'  File "{self.file}", line {self.line}, in {self.function}']
        if code := self.text.strip():
            lines.append(f"    {code}")
            if self.stop > self.start:
                indent = len(self.text) - len(self.text.lstrip())
                lines.append(" " * (4 + self.start - indent) + "^" * (self.stop - self.start))
        return "\n".join(lines)


class WgfuseError(Exception):
    """The base class of wgfuse's own errors.

    An error that a fused function would raise as plain Python, such as `ZeroDivisionError`, keeps
    its own class.
    """


class CompileError(WgfuseError):
    """The function does something that a kernel cannot do as Python would.

    The message gives the file and the line, and a way to rewrite it. Most are raised before any row
    runs. A few, such as that for a list which outgrows all memory, are raised only if a row gets
    there.

    Attributes:
        problem: What the function does.
        hint: How to rewrite it.
        calls: The places that lead from the fused function down to the offending line, as in a
            traceback. Each has a `file`, a `line`, a `function` and the line's `text`.
    """

    problem = hint = ""
    calls: tuple[Location, ...] = ()

    def __init__(self, problem: str, hint: str = "", calls: Sequence[Location] = ()) -> None:
        super().__init__(problem, hint, tuple(calls))
        self.problem = problem
        self.hint = hint
        self.calls = tuple(calls)

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.problem, *map(str, self.calls), self.hint]))


class Unsupported(CompileError):
    """A row has reached something that a kernel cannot do, though other rows might not have."""

    def __str__(self) -> str:
        return str(self.args[0])


class CapacityExceeded(Unsupported):
    """A list or an array has outgrown the memory that was set aside for it."""


class OutOfBits(Unsupported):
    """An integer has outgrown 32 bits, in a kernel that was compiled to try them first."""


class NegativePower(Unsupported):
    """A power of integers has turned out to be a float."""


class UnequalLengths(Unsupported):
    """Two vectors differ in length, in a kernel that was compiled to try them as equal first."""


class Hazard(Unsupported):
    """A loop's passes may need each other, in a kernel that was compiled to try them at once."""


class OutOfRange(WgfuseError):
    """A float has left float32's range, in a kernel that was compiled to watch for that."""


class UnsupportedOperation(CompileError, NotImplementedError):
    """A PyTorch model needs gradients or, under `strict`, an operation that has no kernel."""


class DeviceError(WgfuseError):
    """A device is missing, lost or too small, or it did not finish its work.

    After a device has been lost, the next call opens it again. `device="cpu"` needs no GPU.
    """


class OutOfMemory(DeviceError):
    """A device has refused a buffer. It can still be used."""


class CheckpointError(WgfuseError, ValueError):
    """A checkpoint is damaged, or belongs to another problem.

    The file has been left as it was. To start afresh, delete it or give another path.
    """


class ModelError(WgfuseError):
    """A language model is missing, damaged, or of a kind that wgfuse cannot run."""


class ContextError(WgfuseError, ValueError):
    """A prompt has more tokens than the model's context holds."""


class WgfuseWarning(UserWarning):
    """The work was done as asked, but its result may not be what was meant.

    All of wgfuse's warnings derive from this, so one filter of the `warnings` module covers them.
    """


class PerformanceWarning(WgfuseWarning):
    """The result is right, but another setting would give it much sooner.

    For example, float64 is slow on many GPUs. The message names the setting to change.
    """


_LIBRARIES = "wgfuse.", "contextlib", "torch."


def warn(text: str, category: type[WgfuseWarning] = WgfuseWarning) -> None:
    """Issues a warning that points at the user's call, however deep in wgfuse it arose."""
    frame, level = inspect.currentframe(), 1
    # Code that PyTorch generates has no module.
    while frame and frame.f_globals.get("__name__", "torch.").startswith(_LIBRARIES):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)
