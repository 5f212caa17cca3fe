"""`Trace`: a function that shows what a candidate does, as a `Program` for a page to draw from."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from wgfuse.compiler import inputs
from wgfuse.compiler.pipeline import Output, Outputs
from wgfuse.core import checks
from wgfuse.core.program import Program
from wgfuse.evolve import search
from wgfuse.evolve.kernels.ranking import as_given
from wgfuse.evolve.problem import Problem
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.fusion.fused import name_of, wants_fast_math

MAX_PARTS = 32
MAX_NUMBERS = 2**22

_FORMS = (
    "Return a curve of shape (steps,), several as (steps, curves), a moving shape as "
    "(frames, points, 2), or a dict of such arrays, with any numbers beside them."
)


@dataclass(frozen=True)
class Trace:
    """What an exported page draws of the best candidate so far, such as its fit to the data.

    Pass it to `export` as `trace=`. A plain function will do there too, unless you want to set the
    caption or the frame rate.

    ```python
    def fit(p, times, levels):
        return {"model": p["dose"] * np.exp(-p["rate"] * times), "measured": levels}

    trace = wgfuse.Trace(fit, caption="Level in the blood")
    wgfuse.export("fit.html", misfit, bounds, args=(times, levels), trace=trace)
    ```

    Attributes:
        function: A function that takes the same arguments as the objective, and gets stream 0 of
            any `Random`. It returns an array, or a dict of arrays and single numbers, whose keys
            become labels. An array of shape `(steps,)` is drawn as a curve, and one of shape
            `(steps, n)` as `n` curves. One of shape `(frames, points, 2)` is an animation, in which
            each frame is a line through so many (x, y) points. NaN is not drawn, so it can pad a
            curve that ends early.
        caption: The drawing's heading. The default is the first line of the function's docstring.
        frame_rate: How many frames of an animation are shown in a second.
    """

    function: Callable[..., Any]
    caption: str = ""
    frame_rate: float = 30.0

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"A trace must be a function, not {self.function!r}.")
        checks.positive("frame_rate", self.frame_rate)

    @property
    def title(self) -> str:
        """The heading that the page shows: `caption`, or its default."""
        summary = (inspect.getdoc(self.function) or "").partition("\n")[0]
        return str(self.caption) or summary or "What the best candidate does"


class TraceProgram(NamedTuple):
    """Write a candidate to "point", run the stage "trace", and read `parts` from "results"."""

    program: Program
    parts: list[tuple[str, Output]]


def trace(_: int, __: int, function: Any, names: Any, args: Any, keywords: Any, point: Any) -> Any:
    return function(as_given(point, names), *args, **keywords)


def build(problem: Problem, function: Callable[..., Any], builder: ProgramBuilder) -> TraceProgram:
    """The program's buffer of the user's arguments has the same layout as the search's."""
    args, keywords = search.arguments(problem, builder)
    taken = tuple(item for item in keywords.items if _takes(function, problem, str(item[0])))
    given = inputs.Static(function), search.names(problem.space), args, inputs.Group(dict, taken)
    point = builder.array("point", builder.real, problem.genes)
    fast = wants_fast_math(function)
    dispatch = builder.kernel(
        trace, 1, *given, point, last=True, returns=True, fast_math=fast, int64=True, large=True
    )
    parts = _parts(builder.compiled[dispatch.kernel].outputs, name_of(function))
    return TraceProgram(builder.program({"trace": [dispatch]}), parts)


def _takes(function: Callable[..., Any], problem: Problem, keyword: str) -> bool:
    try:
        inspect.signature(function).bind_partial(None, *problem.args, **{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


def _parts(outputs: Output | Outputs | None, name: str) -> list[tuple[str, Output]]:
    named: list[tuple[str, Any]] = [("", outputs)]
    if isinstance(outputs, Outputs):
        keys = outputs.keys or getattr(outputs.cls, "_fields", ()) or range(len(outputs.items))
        named = list(zip(map(str, keys), outputs.items, strict=True))
    for key, part in named:
        what = f"The trace `{name}` returns{f', as {key!r},' * bool(key)}"
        if not isinstance(part, Output):
            raise ValueError(f"{what} something that is not an array. {_FORMS}")
        if part.shape[2:] not in ((), (2,)) or 0 in part.shape:
            raise ValueError(f"{what} an array of shape {part.shape}. {_FORMS}")
    shapes = [part.shape for _, part in named]
    if not any(shapes):
        raise ValueError(f"The trace `{name}` returns no array to draw. {_FORMS}")
    if (count := sum(shape[1] if len(shape) == 2 else 1 for shape in shapes)) > MAX_PARTS:
        raise ValueError(
            f"The trace `{name}` returns {count:,} curves and shapes, and a page draws up to "
            f"{MAX_PARTS}. The steps go along the first axis."
        )
    if (size := sum(map(math.prod, shapes))) > MAX_NUMBERS:
        raise ValueError(
            f"The trace `{name}` returns {size:,} numbers, and a page draws up to "
            f"{MAX_NUMBERS:,}. Record fewer steps."
        )
    return named
