"""What is kept of a track. One row is one primary electron, with all its secondaries."""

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
RESOLUTION = 2.0**-14  # eV.


@dataclass
class Totals:
    """Of one primary. From `map`, each is an array with an entry for every primary."""

    path_nm: Any = 0.0  # Of the primary electron alone.
    deposited_ev: Any = 0.0
    ionisations: Any = 0
    excitations: Any = 0
    elastic_collisions: Any = 0
    single_breaks: Any = 0
    double_breaks: Any = 0


class Dose:
    """The energy left in each voxel of a cube round the origin, and in each shell of a sphere."""

    def __init__(self, extent: float, voxels: int) -> None:
        self.extent = extent  # From the origin to a face, and the sphere's radius.
        self.cube = Tally((voxels,) * 3, RESOLUTION)
        self.shells = Tally(SHELLS, RESOLUTION)

    def add(self, position: Any, energy: float) -> None:
        place, voxels = position / self.extent, self.cube.shape[0]
        cell = np.floor((place + 1) * voxels / 2)
        if np.all((cell >= 0) & (cell < voxels)):
            self.cube.add(tuple(cell.astype(int)), energy)
        shell = SHELLS * math.sqrt(place @ place)
        if shell < SHELLS:
            self.shells.add(int(shell), energy)


@fuse(dtype="float32")
def primary(row: int, energy: float, dose: Dose, rng: Stream) -> Totals:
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
