"""The quantities recorded from a track. Each row is one primary with all its secondaries."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.core.tally import Tally
from wgfuse.fusion.fused import fuse
from wgfuse.workloads.tracks import dna
from wgfuse.workloads.tracks.transport import Kind, events

SHELLS = 100
RESOLUTION = 2.0**-14  # The tallies round each deposit to this many eV.


@dataclass
class Totals:
    """Counts and sums for one primary electron, including its secondaries.

    In the result of `primary.map`, each field is an array with an entry for every primary.

    Attributes:
        path_nm: The length of the primary electron's own path, in nm.
        deposited_ev: The energy deposited, in eV.
        ionisations: The number of ionisations.
        excitations: The number of excitations.
        elastic_collisions: The number of elastic collisions.
        single_breaks: The number of strand breaks that are not part of a double break.
        double_breaks: The number of double strand breaks.
    """

    path_nm: Any = 0.0
    deposited_ev: Any = 0.0
    ionisations: Any = 0
    excitations: Any = 0
    elastic_collisions: Any = 0
    single_breaks: Any = 0
    double_breaks: Any = 0


class Dose:
    """The energy deposited in each voxel of a cube, and each shell of a sphere, around the origin.

    Args:
        extent: The distance from the origin to a face of the cube, in nm. It is also the radius of
            the sphere.
        voxels: The number of voxels along each edge of the cube.

    Attributes:
        extent: The distance from the origin to a face of the cube, in nm.
        cube: A `Tally` of eV, indexed by x, y and z.
        shells: A `Tally` of eV in 100 shells of equal thickness.
    """

    def __init__(self, extent: float, voxels: int) -> None:
        self.extent = extent
        self.cube = Tally((voxels,) * 3, RESOLUTION)
        self.shells = Tally(SHELLS, RESOLUTION)

    def add(self, position: Any, energy: float) -> None:
        """Adds `energy` eV at `position`, to whichever of the cube and the sphere contain it."""
        place, voxels = position / self.extent, self.cube.shape[0]
        cell = np.floor((place + 1) * voxels / 2)
        if np.all((cell >= 0) & (cell < voxels)):
            self.cube.add(tuple(cell.astype(int)), energy)
        shell = SHELLS * math.sqrt(place @ place)
        if shell < SHELLS:
            self.shells.add(int(shell), energy)


@fuse(dtype="float32")
def primary(row: int, energy: float, dose: Dose, rng: Stream) -> Totals:
    """Follows one primary electron and its secondaries, and returns their totals.

    Args:
        row: Not used. It gives `map` a batch to run over.
        energy: The electron's starting energy, in eV.
        dose: Receives every deposit. All rows add to the same one.
        rng: The row's random stream.
    """
    totals, damage = Totals(), dna.Damage(dna.PERIOD * rng.random(3))
    for event in events(energy, rng):
        dose.add(event.position, event.deposit)
        damage.add(event.position, event.deposit)
        totals.path_nm += event.flown if event.primary else 0
        totals.deposited_ev += event.deposit
        totals.ionisations += event.kind is Kind.IONISATION
        totals.excitations += event.kind is Kind.EXCITATION
        totals.elastic_collisions += event.scatterings
    totals.single_breaks, totals.double_breaks = damage.breaks(rng)
    return totals
