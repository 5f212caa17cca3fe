"""`simulate` checks its arguments, runs many primaries of one energy, and makes the report."""

from typing import Any

from wgfuse.core import checks
from wgfuse.core.precision import float_dtype
from wgfuse.core.random import Random
from wgfuse.fusion.fused import precision_for
from wgfuse.runtime.selection import DeviceChoice, select
from wgfuse.workloads.tracks.report import TracksReport
from wgfuse.workloads.tracks.scoring import Dose, primary

LOWEST, HIGHEST = 100, 20_000  # The model holds between these energies, in eV.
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
    """Follows electrons through liquid water. Each starts at the origin and heads along z.

    Args:
        energy: The starting energy of each primary electron, from 100 to 20,000 eV.
        primaries: The number of primary electrons, up to 50 million.
        seed: The same seed gives the same report on the same device. `None` picks a random seed.
        voxels: The number of voxels along each edge of the dose grid, up to 256.
        extent: The distance from the origin to a face of that grid, in nm. The default is large
            enough for nearly all tracks.
        device: Where to run, as for `map`.
        dtype: `"float32"`, which is the default, or `"float64"`.
        progress: How to report progress, as for `map`.

    Returns:
        The totals of each primary, and the dose of all of them.

    Raises:
        TypeError: The energy or the extent is not a number, or a count is not an integer.
        ValueError: An argument is outside its range.
    """
    energy = checks.number("The energy", energy, LOWEST, HIGHEST, unit="eV, where the model holds")
    primaries = checks.integer("The number of primaries", primaries, 1, MAX_PRIMARIES)
    voxels = checks.integer("The number of voxels along an edge", voxels, 1, MAX_VOXELS)
    extent = _reach(energy) if extent is None else extent
    extent = checks.number("The grid's extent", extent, MIN_EXTENT, MAX_EXTENT, unit="nm")
    rng, dose, info = Random(seed), Dose(extent, voxels), select(device).info
    real = float_dtype(precision_for(primary, dtype)).name
    given = range(primaries), energy, dose, rng
    totals = primary.map(*given, device=info, dtype=real, progress=progress)
    return TracksReport(energy, rng.seed, str(info), real, totals, dose)


def _reach(energy: float) -> float:
    """Estimates a primary's path in nm, plus a margin for slow electrons, which wander."""
    return float(f"{20 + 45 * (energy / 1000) ** 1.77:.2g}")
