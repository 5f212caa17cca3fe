"""`simulate`: many primaries of one energy, from checked arguments to a report."""

import numbers
from typing import Any

from wgfuse.core.precision import float_dtype
from wgfuse.core.random import Random
from wgfuse.fusion.fused import precision_for
from wgfuse.runtime.selection import DeviceChoice, select
from wgfuse.workloads.tracks.report import TracksReport
from wgfuse.workloads.tracks.scoring import Dose, primary

LOWEST, HIGHEST = 100, 20_000  # The energies at which the model holds, in eV.
PRIMARIES, MAX_PRIMARIES = 1000, 50_000_000
VOXELS, MAX_VOXELS = 64, 256
MIN_EXTENT, MAX_EXTENT = 0.1, 1e6


def simulate(
    energy: float,
    primaries: int = PRIMARIES,
    *,
    seed: int | None = 0,
    voxels: int = VOXELS,
    extent: float | None = None,
    device: DeviceChoice = None,
    dtype: Any = None,
    progress: Any = None,
) -> TracksReport:
    """Follows `primaries` electrons of `energy` eV, which start at the origin along z.

    Args:
        seed: The same seed gives the same report on the same device. None draws one.
        voxels: Along each edge of the dose grid.
        extent: From the origin to a face of that grid, in nm. The default holds nearly all tracks.
        dtype: "float32", the default, or "float64".
        device: As for `map`, and so is `progress`.
    """
    _check("The energy", energy, numbers.Real, LOWEST, HIGHEST, " eV, where the model holds")
    _check("The number of primaries", primaries, numbers.Integral, 1, MAX_PRIMARIES)
    _check("The number of voxels along an edge", voxels, numbers.Integral, 1, MAX_VOXELS)
    extent = _reach(energy) if extent is None else extent
    _check("The grid's extent", extent, numbers.Real, MIN_EXTENT, MAX_EXTENT, " nm")
    rng, dose, info = Random(seed), Dose(float(extent), int(voxels)), select(device).info
    real = float_dtype(precision_for(primary, dtype)).name
    given = range(primaries), float(energy), dose, rng
    totals = primary.map(*given, device=info, dtype=real, progress=progress)
    return TracksReport(float(energy), rng.seed, str(info), real, totals, dose)


def _check(name: str, value: Any, kind: type, low: float, high: float, unit: str = "") -> None:
    if not isinstance(value, kind) or isinstance(value, bool):
        wanted = "an integer" if kind is numbers.Integral else "a number"
        raise TypeError(f"{name} must be {wanted}, not {value!r}.")
    if not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be from {low:,} to {high:,.0f}{unit}, not {value:,}.")


def _reach(energy: float) -> float:
    """About a primary's path, and a margin for the slow electrons, which wander."""
    return float(f"{20 + 45 * (energy / 1000) ** 1.77:.2g}")
