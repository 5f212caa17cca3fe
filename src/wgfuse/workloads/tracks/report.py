"""The results of a simulation: means with their standard errors, the dose, and plots."""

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

VERSION = 1  # The JSON and the dose file share this format version.
GRAY = 1.602176634e5  # This is the dose in Gy from 1 eV in a cubic nm of water.

# This maps each estimate's key in the JSON to its field of `Totals`.
ESTIMATES = {
    "mean_path_nm": "path_nm",
    "ionisations_per_primary": "ionisations",
    "excitations_per_primary": "excitations",
    "elastic_collisions_per_primary": "elastic_collisions",
    "single_breaks_per_primary": "single_breaks",
    "double_breaks_per_primary": "double_breaks",
}


class Estimate(NamedTuple):
    """A mean over the primary electrons, with its uncertainty.

    Attributes:
        mean: The mean per primary.
        error: The standard error of that mean, or `None` if there was only one primary.
    """

    mean: float
    error: float | None


@dataclass(frozen=True, eq=False)
class TracksReport:
    """What `simulate` found.

    Attributes:
        energy: The starting energy of each primary electron, in eV.
        seed: The seed that repeats the run on the same device.
        device: The name of the device that ran it.
        dtype: `"float32"` or `"float64"`.
        totals: Counts and sums, each as an array with an entry for every primary.
        dose: The energy deposited by all primaries. `grid` and `radial` convert it to Gy.
    """

    energy: float
    seed: int
    device: str
    dtype: str
    totals: Totals = field(repr=False)
    dose: Dose = field(repr=False)

    @property
    def primaries(self) -> int:
        """The number of primary electrons."""
        return len(self.totals.path_nm)

    @property
    def deposited_ev(self) -> float:
        """The energy deposited by all primaries together, inside or outside the grid, in eV."""
        return float(np.sum(self.totals.deposited_ev, dtype=float))

    @property
    def share_in_grid(self) -> float:
        """The fraction of the deposited energy that fell inside the dose grid."""
        return min(float(self.dose.cube.numpy().sum()) / self.deposited_ev, 1.0)

    def estimate(self, name: str) -> Estimate:
        """Returns the mean per primary of one quantity, with its standard error.

        Args:
            name: A field of `Totals`, such as `"ionisations"` or `"double_breaks"`.
        """
        values, count = getattr(self.totals, name), self.primaries
        error = math.sqrt(np.var(values, dtype=float, ddof=1) / count) if count > 1 else None
        return Estimate(float(np.mean(values, dtype=float)), error)

    def grid(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns the dose on a cubic grid centred on the origin.

        Returns:
            The voxels' edges along each axis in nm, and the mean dose per primary in Gy, indexed by
                x, y and z.
        """
        cube, extent = self.dose.cube, self.dose.extent
        edges = np.linspace(-extent, extent, cube.shape[0] + 1)
        return edges, cube.numpy() * (GRAY / self.primaries / (edges[1] - edges[0]) ** 3)

    def radial(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Returns the dose in 100 spherical shells around the origin.

        Returns:
            The 101 radii that bound the shells in nm, and the mean dose per primary in Gy.
        """
        radii = np.linspace(0, self.dose.extent, SHELLS + 1)
        volumes = np.diff(4 / 3 * math.pi * radii**3)
        return radii, self.dose.shells.numpy() * GRAY / self.primaries / volumes

    def to_json(self) -> dict[str, Any]:
        """Returns the settings and the estimates as a dict, as `wgfuse tracks --json` prints it."""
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
        """Draws one track from the side with Matplotlib, and returns the axes.

        The device keeps no tracks, so this one is simulated again in plain Python from the seed.

        Args:
            path: Saves the figure there, in the format that the suffix names.
            ax: The axes to draw on. With neither argument, a figure is made for `pyplot.show()`.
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
        """Draws the dose against the distance from the origin, and returns the axes.

        Args:
            path: Saves the figure there, in the format that the suffix names.
            ax: The axes to draw on. With neither argument, a figure is made for `pyplot.show()`.
        """
        with figures.drawing(path, ax) as axes:
            radii, dose = self.radial()
            axes.stairs(np.where(dose > 0, dose, np.nan), radii, baseline=None)
            axes.set_title(f"Radial dose, from {self.primaries:,} tracks", loc="left")
            axes.set(xlabel="Distance from the start, nm", ylabel="Gy for each primary")
            axes.set_yscale("log" if dose.any() else "linear")
        return axes

    def plot(self, path: FilePath | None = None) -> Any:
        """Draws one track and the radial dose side by side, and returns the figure.

        Args:
            path: Saves the figure there, in the format that the suffix names.
        """
        with figures.side_by_side(path, 2) as (left, right):
            self.plot_track(ax=left)
            self.plot_radial_dose(ax=right)
        return left.figure
