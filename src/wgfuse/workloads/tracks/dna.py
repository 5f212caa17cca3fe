"""The DNA target: straight double helices along x, on a square lattice that fills the water.

Lengths are in nm, and energies in eV.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.random import Stream

SPACING = 150.0  # The distance between helices.
RISE = 0.34  # The distance between base pairs.
PAIRS_A_TURN = 10.5
RADIUS = 1.0  # The two backbones lie opposite each other, at this distance from the axis.
REACH = 0.29  # A deposit this close to a site hits it. No point is this close to two sites.
NEVER, ALWAYS = 5.0, 37.5  # The chance of a break rises from 0 to 1 between these energies.
NEAR = 10  # The two breaks of a double break are at most this many base pairs apart.

PERIOD = np.array([2 * PAIRS_A_TURN * RISE, SPACING, SPACING])


class Site(NamedTuple):
    """One backbone site, named by its helix's lattice cell, its base pair and its strand."""

    helix: tuple[int, int]
    pair: int
    strand: int


def site_at(position: Any) -> Site | None:
    """Returns the backbone site within `REACH` of `position`, if there is one."""
    x, y, z = position
    helix = round(y / SPACING), round(z / SPACING)
    y, z = y - SPACING * helix[0], z - SPACING * helix[1]
    if y**2 + z**2 > (RADIUS + REACH) ** 2:
        return None
    for pair in range(math.floor(x / RISE), math.floor(x / RISE) + 2):
        angle = math.tau * (pair % PAIRS_A_TURN) / PAIRS_A_TURN
        outward = y * math.cos(angle) + z * math.sin(angle)
        sideways = z * math.cos(angle) - y * math.sin(angle)
        if (x - RISE * pair) ** 2 + (abs(outward) - RADIUS) ** 2 + sideways**2 <= REACH**2:
            return Site(helix, pair, int(outward < 0))
    return None


class Damage:
    """The energy that one track deposits at each site."""

    def __init__(self, offset: Any) -> None:
        self.offset = offset  # This is where in the lattice the track starts.
        self.sites: list[Site] = []
        self.energies: list[float] = []

    def add(self, position: Any, energy: float) -> None:
        """Records a deposit, if it is close enough to a backbone site."""
        site = site_at(position + self.offset)
        if site is None:
            return
        if site in self.sites:
            self.energies[self.sites.index(site)] += energy
        else:
            self.sites.append(site)
            self.energies.append(energy)

    def breaks(self, rng: Stream) -> tuple[int, int]:
        """Draws which sites break, and counts the single and the double breaks."""
        hits = zip(self.sites, self.energies, strict=True)
        broken = [site for site, energy in hits if energy > rng.uniform(NEVER, ALWAYS)]
        doubles = double_breaks(broken)
        return len(broken) - 2 * doubles, doubles


def double_breaks(broken: list[Site]) -> int:
    """Returns the most double breaks that these breaks can form, using each at most once."""
    waiting, count = sorted(broken), 0
    while waiting:
        last = waiting.pop()
        for i in reversed(range(len(waiting))):
            other = waiting[i]
            near = other.helix == last.helix and last.pair - other.pair <= NEAR
            if near and other.strand != last.strand:
                del waiting[i]
                count += 1
                break
    return count
