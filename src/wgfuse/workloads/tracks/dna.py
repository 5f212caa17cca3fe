"""The target: straight double helices along x, on a square lattice that fills the water."""

import math
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.random import Stream

SPACING = 150.0  # Between helices, in nm.
RISE = 0.34  # From one base pair to the next.
PAIRS_A_TURN = 10.5
RADIUS = 1.0  # Of the backbones, which lie opposite each other.
REACH = 0.29  # From a backbone's site. The spheres that this makes do not touch.
NEVER, ALWAYS = 5.0, 37.5  # The energies between which the chance of a break rises, in eV.
NEAR = 10  # Base pairs, between the two breaks of a double one.

PERIOD = np.array([2 * PAIRS_A_TURN * RISE, SPACING, SPACING])


class Site(NamedTuple):
    helix: tuple[int, int]
    pair: int
    strand: int


def site_at(position: Any) -> Site | None:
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
    """The energy that one track leaves at each site."""

    def __init__(self, offset: Any) -> None:
        self.offset = offset  # Of the track's origin, in the lattice.
        self.sites: list[Site] = []
        self.energies: list[float] = []

    def add(self, position: Any, energy: float) -> None:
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
    """The most that these breaks can make, with none of them in two."""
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
