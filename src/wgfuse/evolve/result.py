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

_TYPES = {"nit": int, "nfev": int, "success": bool, "message": str, "nonfinite": int, "seed": int}
_TYPES |= {"device": str, "method": str, "migrants_received": int, "dtype": str}
# The first release's files lack these fields. It had one method and one precision, and no rooms.
_ADDED_LATER = {"method": "ga", "maximized": None, "migrants_received": 0, "dtype": "float32"}


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of `minimize` or `maximize`.

    The first six fields have the same names as in SciPy's `OptimizeResult`, and `result["x"]` works
    as it does there. An objective is called noisy below if it has a `Random` among its `args`.

    Attributes:
        x: The best parameters found, in the form that the objective takes: an array, or a dict if
            the parameters have names.
        fun: Their score, as the device computed it. For a noisy objective, it is their mean score
            on 64 fresh random streams, so that it owes nothing to the luck of the search.
        nit: The number of generations that were run, counting any from a checkpoint.
        nfev: The number of times that the objective was called.
        success: Whether `fun` is finite, and has reached the `target` if there was one.
        message: Why the search ended.
        history: The best score so far, after each generation. For a noisy objective, it is the
            best score within each generation.
        nonfinite: How many candidates, over all generations, were infeasible: their scores were NaN
            or infinite, or they raised an exception with `on_fault="infeasible"`.
        seed: The seed of the search. Pass it as `seed=` to repeat the run on the same device.
        device: The name of the device that it ran on.
        method: The method that ran, such as `"de"`.
        maximized: Whether it came from `maximize`. It is `None` for an old file that did not say.
        migrants_received: How many candidates came from the peers of a room, and were scored.
        dtype: The precision of the candidates and their scores: `"float64"` or `"float32"`.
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
    method: str
    maximized: bool | None
    migrants_received: int
    dtype: str

    def __getitem__(self, name: str) -> Any:
        """`result["x"]`, as in SciPy."""
        if not isinstance(name, str):
            raise TypeError("This is a `Result`, not a point. Its parameters are in `.x`.")
        return vars(self)[name]

    def to_json(self) -> dict[str, Any]:
        """Returns the fields as a dict that `json.dumps` accepts.

        It also has the keys `"format"` and `"version"`. JSON has no infinity, so a score that is
        not finite becomes `None`.
        """
        data = {field.name: _plain(getattr(self, field.name)) for field in fields(self)}
        return {"format": FORMAT, "version": FORMAT_VERSION, **data}

    @classmethod
    def from_json(cls, data: Any) -> Result:
        """Makes a result from a dict that `to_json` returned. Other keys in it are ignored.

        Raises:
            ValueError: If `data` is not a result, is damaged, or is from a later wgfuse.
        """
        if not isinstance(data, Mapping) or data.get("format") != FORMAT:
            raise ValueError("This is not a wgfuse result.")
        if data.get("version") != FORMAT_VERSION:
            raise ValueError(
                f"This result has format version {data.get('version')!r}, and this wgfuse reads "
                f"version {FORMAT_VERSION}. Upgrade wgfuse."
            )
        data = {**_ADDED_LATER, **data}

        def take(name: str, *types: type) -> Any:
            value = data.get(name)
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
            maximized=maximized,
            **{name: take(name, kind) for name, kind in _TYPES.items()},
        )

    def save(self, path: FilePath) -> None:
        """Writes the result to a JSON file. A file that is there already is replaced atomically."""
        save_json(path, self.to_json())

    @classmethod
    def load(cls, path: FilePath) -> Result:
        """Reads a file that `save` wrote, or that `wgfuse evolve` gave with `--out` or `--json`.

        Raises:
            ValueError: If the file is not a result, is damaged, or is from a later wgfuse.
        """
        file = expanded(path)
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{file} is over 1 GiB, which no wgfuse result is.")
        try:
            data = json.loads(file.read_bytes())  # PowerShell's `>` writes UTF-16.
        except (RecursionError, ValueError) as error:
            raise ValueError(
                f"{file} is not a wgfuse result, as it is not JSON: {error}."
            ) from None
        try:
            return cls.from_json(data)
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from None

    def plot(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        """Plots `history` against the generation. It needs Matplotlib, from the `plot` extra.

        With neither argument, it makes a figure for `matplotlib.pyplot.show()`.

        Args:
            path: A file to save the figure in. Its suffix, such as `.png`, gives the format.
            ax: Matplotlib axes to draw on.

        Returns:
            The axes.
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
    """A point as one line, with all the digits of `dtype`. A long array is cut short."""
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
