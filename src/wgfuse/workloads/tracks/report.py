"""What a simulation found: means with their errors, the dose, and pictures."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgfuse.core import figures
from wgfuse.core.files import FilePath, expanded, replacing
from wgfuse.core.random import Random
from wgfuse.workloads.tracks.scoring import SHELLS, Dose, Totals
from wgfuse.workloads.tracks.transport import events

VERSION = 1  # Of the JSON, and of the dose file.
GRAY = 1.602176634e5  # For 1 eV in a cubic nm of water.

# Each estimate's key in the JSON, and its field of `Totals`.
ESTIMATES = {
    "mean_path_nm": "path_nm",
    "ionisations_per_primary": "ionisations",
    "excitations_per_primary": "excitations",
    "elastic_collisions_per_primary": "elastic_collisions",
    "single_breaks_per_primary": "single_breaks",
    "double_breaks_per_primary": "double_breaks",
}


class Estimate(NamedTuple):
    mean: float
    error: float | None  # The standard error, which one primary alone does not have.


@dataclass(frozen=True, eq=False)
class TracksReport:
    energy: float
    seed: int
    device: str
    dtype: str
    totals: Totals = field(repr=False)  # Of each primary.
    dose: Dose = field(repr=False)

    @property
    def primaries(self) -> int:
        return len(self.totals.path_nm)

    @property
    def deposited_ev(self) -> float:
        """By all primaries together, inside the grid or not."""
        return float(np.sum(self.totals.deposited_ev, dtype=float))

    @property
    def share_in_grid(self) -> float:
        return min(float(self.dose.cube.numpy().sum()) / self.deposited_ev, 1.0)

    def estimate(self, name: str) -> Estimate:
        """The mean over primaries of a field of `totals`, such as "double_breaks"."""
        values, count = getattr(self.totals, name), self.primaries
        error = math.sqrt(np.var(values, dtype=float, ddof=1) / count) if count > 1 else None
        return Estimate(float(np.mean(values, dtype=float)), error)

    def grid(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The voxels' edges in nm, and the mean dose of one primary in Gy, indexed by x, y, z."""
        cube, extent = self.dose.cube, self.dose.extent
        edges = np.linspace(-extent, extent, cube.shape[0] + 1)
        return edges, cube.numpy() * (GRAY / self.primaries / (edges[1] - edges[0]) ** 3)

    def radial(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The same for spherical shells round the origin."""
        radii = np.linspace(0, self.dose.extent, SHELLS + 1)
        volumes = np.diff(4 / 3 * math.pi * radii**3)
        return radii, self.dose.shells.numpy() * GRAY / self.primaries / volumes

    def to_json(self) -> dict[str, Any]:
        estimates = {key: self.estimate(name) for key, name in ESTIMATES.items()}
        return {
            "format": "wgfuse-tracks",
            "version": VERSION,
            "energy_ev": self.energy,
            "primaries": self.primaries,
            "seed": self.seed,
            "device": self.device,
            "dtype": self.dtype,
            **{key: each.mean for key, each in estimates.items()},
            "standard_errors": {key: each.error for key, each in estimates.items()},
            "deposited_ev": self.deposited_ev,
            "share_in_grid": self.share_in_grid,
        }

    def save_dose(self, path: FilePath) -> None:
        """Writes `grid()` and `radial()` to an .npz file, which `numpy.load` reads."""
        (edges, dose), (radii, radial) = self.grid(), self.radial()
        with replacing(expanded(path)) as file:
            np.savez_compressed(
                file,
                format="wgfuse-dose",
                version=VERSION,
                energy_ev=self.energy,
                primaries=self.primaries,
                seed=np.uint64(self.seed),
                dtype=self.dtype,
                edges_nm=edges,
                dose_gy=dose,
                radii_nm=radii,
                radial_dose_gy=radial,
            )

    def plot_track(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        """Draws one track, from the side. It takes what `Result.plot` takes.

        The track is made in plain Python from the seed, as the device keeps none.
        """
        with figures.drawing(path, ax) as axes:
            track = list(events(self.energy, Random(self.seed).stream(0, dtype=self.dtype)))
            x, _, z = np.transpose([(0, 0, 0), *(each.position for each in track if each.primary)])
            axes.plot(z, x, linewidth=0.8, label="The primary")
            others = np.reshape([each.position for each in track if not each.primary], (-1, 3))
            axes.plot(others[:, 2], others[:, 0], ".", markersize=3, label="Secondaries' deposits")
            axes.plot(0, 0, "k>", label="Start")
            axes.set_title(f"One track of {self.energy:,g} eV", loc="left")
            axes.set(xlabel="z, nm", ylabel="x, nm")
            axes.set_aspect("equal", adjustable="datalim")
            axes.legend(frameon=False)
        return axes

    def plot_radial_dose(self, path: FilePath | None = None, *, ax: Any = None) -> Any:
        with figures.drawing(path, ax) as axes:
            radii, dose = self.radial()
            axes.stairs(np.where(dose > 0, dose, np.nan), radii, baseline=None)
            axes.set_title(f"Radial dose, from {self.primaries:,} tracks", loc="left")
            axes.set(xlabel="Distance from the start, nm", ylabel="Gy for each primary")
            axes.set_yscale("log" if dose.any() else "linear")
        return axes

    def plot(self, path: FilePath | None = None) -> Any:
        """Draws both side by side, and returns the figure."""
        with figures.side_by_side(path, 2) as (left, right):
            self.plot_track(ax=left)
            self.plot_radial_dose(ax=right)
        return left.figure
