"""What an optimiser returns."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from wgfuse.core import figures
from wgfuse.core.files import FilePath, expanded, write_atomically

FORMAT, FORMAT_VERSION = "wgfuse-result", 1
MAX_FILE_BYTES = 2**30  # The longest history takes a quarter of that.

_TYPES = {"nit": int, "nfev": int, "success": bool, "message": str}
_TYPES |= {"nonfinite": int, "seed": int, "device": str}


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `minimize` or `maximize`. The first six fields are named as in SciPy.

    Attributes:
        x: The best parameters found: an array, or a dict if the bounds have names.
        fun: Their score. With a `Random` argument, its mean over fresh streams.
        nit: Generations run.
        nfev: Calls of the objective.
        success: Whether `fun` is finite, and has reached the target if there is one.
        message: Why the search ended.
        history: The best score so far, after each generation. With a `Random` argument, the best
            score in each generation.
        nonfinite: How many scores, over all generations, were NaN or infinite. They rank last.
        seed: The seed of the search, which repeats it on the same device.
        device: Where it ran.
        method: Which method ran.
        maximized: Whether it came from `maximize`. None if its file did not say.
        migrants_received: How many candidates came from the peers of a room, and were scored.
        dtype: "float64" or "float32": the precision of the candidates and their scores.
    """

    x: Any
    fun: float
    nit: int
    nfev: int
    success: bool
    message: str
    history: NDArray[np.float64]
    nonfinite: int
    seed: int
    device: str
    method: str = "ga"
    maximized: bool | None = None
    migrants_received: int = 0
    dtype: str = "float32"  # Files that do not say are from before there was a choice.

    def __getitem__(self, name: str) -> Any:
        """`result["x"]`, as in SciPy."""
        if not isinstance(name, str):
            raise TypeError("This is a `Result`, not a point. Its parameters are in `.x`.")
        return vars(self)[name]

    def to_json(self) -> dict[str, Any]:
        """The fields as JSON data. JSON has no infinity, so a score that is not finite is null."""
        data = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        return {"format": FORMAT, "version": FORMAT_VERSION, **data}

    @classmethod
    def from_json(cls, data: Any) -> Result:
        """The reverse of `to_json`. Keys that are not fields are ignored."""
        if not isinstance(data, Mapping) or data.get("format") != FORMAT:
            raise ValueError("This is not a wgfuse result.")
        if data.get("version") != FORMAT_VERSION:
            raise ValueError(
                f"This result has format version {data.get('version')!r}, and this wgfuse reads "
                f"version {FORMAT_VERSION}. Upgrade wgfuse."
            )

        def take(name: str, *types: type, value: Any = None) -> Any:
            value = data.get(name, value)
            if type(value) not in types:
                raise ValueError(f"This result is damaged: its `{name}` is missing or wrong.")
            return value

        def numbers(name: str, values: Any, null: float | None = None) -> NDArray[np.float64]:
            values = [null if value is None else value for value in values]
            fit = all(type(v) is float or (type(v) is int and abs(v) < 1e308) for v in values)
            if not fit or (null is None and not all(map(math.isfinite, values))):
                raise ValueError(f"This result is damaged: its `{name}` is missing or wrong.")
            return np.array(values, np.float64)

        maximized = take("maximized", bool, type(None))
        worst = {False: math.inf, True: -math.inf, None: math.nan}[maximized]
        x = take("x", list, dict)
        values = numbers("x", x.values() if isinstance(x, dict) else x)
        return cls(
            x=dict(x) if isinstance(x, dict) else values,
            fun=numbers("fun", [data.get("fun", "")], worst).item(),
            history=numbers("history", take("history", list), worst),
            method=take("method", str, value=cls.method),
            maximized=maximized,
            migrants_received=take("migrants_received", int, value=0),
            dtype=take("dtype", str, value=cls.dtype),
            **{name: take(name, kind) for name, kind in _TYPES.items()},
        )

    def save(self, path: FilePath) -> None:
        """Writes `to_json()` to a file, atomically."""
        save_json(path, self.to_json())

    @classmethod
    def load(cls, path: FilePath) -> Result:
        """Reads what `save`, `--out` or `--json` wrote."""
        file = expanded(path)
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file} is over 1 GiB, which no wgfuse result is.")
        try:
            data = json.loads(file.read_bytes())  # In UTF-16 too, as PowerShell redirects it.
        except (RecursionError, ValueError) as error:
            raise ValueError(
                f"{file} is not a wgfuse result, as it is not JSON: {error}."
            ) from None
        try:
            return cls.from_json(data)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        """Draws `history` with Matplotlib, and returns the axes.

        Args:
            path: Saves the figure there, in the format that its suffix names.
            ax: Axes to draw on. With neither, it makes a figure for `pyplot.show()`.
        """
        with figures.drawing(path, ax) as axes:
            scores = np.where(np.isfinite(self.history), self.history, np.nan)
            known = scores[np.isfinite(scores)]
            marker = "o" if len(known) == 1 else None
            axes.plot(np.arange(1, len(scores) + 1), scores, marker=marker, label=self.method)
            if len(known) and known.min() >= 0 and known.max() > 100 * known.min():
                # A log scale, which still has a place for an exact zero.
                axes.set_yscale("symlog", linthresh=known[known > 0].min())
                axes.set_ylim(bottom=0 if known.min() == 0 else known.min() / 2)
            axes.set(xlabel="Generation", ylabel="Best score")
            axes.set_title(f"{self.fun:.6g} after {self.nfev:,} evaluations", loc="left")
            axes.xaxis.get_major_locator().set_params(integer=True)
        return axes

    def __repr__(self) -> str:
        names = [field.name for field in fields(self)]
        if not self.migrants_received:
            names.remove("migrants_received")
        with np.printoptions(precision=6, threshold=8, edgeitems=3, linewidth=200):
            return "\n".join(f"{name:>10}: {getattr(self, name)}" for name in names)


def save_json(path: FilePath, data: Mapping[str, Any]) -> None:
    write_atomically(expanded(path), json.dumps(data, allow_nan=False) + "\n")


def show_point(x: Any, dtype: DTypeLike) -> str:
    """On one line, with the digits that tell values of `dtype` apart, and cut short if long."""
    values = x.values() if isinstance(x, dict) else x[:12]
    texts = [str(v) if isinstance(v, int) else str(np.dtype(dtype).type(v)) for v in values]
    if isinstance(x, dict):
        return ", ".join(f"{name}={text}" for name, text in zip(x, texts, strict=True))
    return f"[{', '.join(texts)}{f', and {len(x) - 12:,} more' * (len(x) > 12)}]"


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return list(map(_plain, value.tolist()))
    if isinstance(value, dict):
        return dict(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value
