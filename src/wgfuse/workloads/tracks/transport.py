"""Follows an electron and all its secondaries, one collision at a time."""

import math
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.workloads.tracks import water

CUTOFF = float(water.LEVELS[0])  # No process in the model takes energy from a slower electron.
ISOTROPIC = 50.0  # A secondary with less energy than this leaves in a random direction.
# A secondary is followed first, and has under half of its parent's energy. So from 20 keV no more
# than 12 parents wait, with 6 Auger electrons among them.
STACK = 24


class Electron(NamedTuple):
    """An electron that is waiting to be followed."""

    position: Any
    direction: Any
    energy: float
    primary: bool


class Kind(Enum):
    """The way in which an electron lost energy.

    Attributes:
        IONISATION: It freed another electron from a molecule.
        EXCITATION: It raised a molecule to an excited state.
        STOP: It fell to the cutoff of 8.22 eV or below, and deposited all that it had left.
    """

    IONISATION = "ionisation"
    EXCITATION = "excitation"
    STOP = "stop"


class Event(NamedTuple):
    """A deposit of energy at one place.

    Attributes:
        kind: What happened.
        position: Where it happened, as (x, y, z) in nm.
        deposit: The energy deposited there, in eV.
        primary: Whether the primary electron caused it, rather than a secondary.
        flown: The distance that this electron travelled since its previous event, in nm.
        scatterings: The number of elastic collisions along that distance.
    """

    kind: Kind
    position: Any
    deposit: float
    primary: bool
    flown: float
    scatterings: int


def events(energy: float, rng: Stream) -> Iterator[Event]:
    """Yields every deposit in the track of one electron, including those of its secondaries.

    It runs as plain Python, and also inside a fused function.

    Args:
        energy: The starting energy in eV. The electron starts at the origin and heads along z.
        rng: A random stream, such as `wgfuse.Random(0).stream(0)`.
    """
    stack = [Electron(np.zeros(3), np.array([0.0, 0.0, 1.0]), energy, True)]
    while stack:
        yield next_event(stack.pop(), stack, rng)


def next_event(electron: Electron, stack: list[Electron], rng: Stream) -> Event:
    """Moves an electron to its next loss of energy, and pushes the electrons that emerge."""
    position, direction, energy, primary = electron
    if energy <= CUTOFF:
        return Event(Kind.STOP, position, energy, primary, 0.0, 0)

    inelastic = np.cumsum(np.concatenate([water.ionisation(energy), water.excitation(energy)]))
    total = inelastic[-1] + water.elastic(energy)
    free_path, screening = 1 / (water.MOLECULES * total), water.screening(energy)
    flown, scatterings = 0.0, 0
    while True:
        step = rng.exponential(free_path)
        position, flown = position + step * direction, flown + step
        pick = total * rng.random()
        if pick < inelastic[-1]:
            break
        direction = turned(direction, water.elastic_cosine(screening, rng), azimuth(rng))
        scatterings += 1

    electron = Electron(position, direction, energy, primary)
    channel = np.sum(inelastic <= pick)
    if channel < len(water.BINDING):
        kind, deposit = Kind.IONISATION, ionise(electron, channel, stack, rng)
    else:
        kind, deposit = Kind.EXCITATION, water.LEVELS[channel - len(water.BINDING)]
        push(stack, electron._replace(energy=energy - deposit))
    return Event(kind, position, deposit, primary, flown, scatterings)


def ionise(electron: Electron, shell: Any, stack: list[Electron], rng: Stream) -> Any:
    """Pushes the electrons that leave an ionisation, and returns the energy deposited there."""
    position, direction, energy, primary = electron
    binding = water.BINDING[shell]
    ejected, angle = water.ejected_energy(energy, binding, rng), azimuth(rng)
    onward = turned(direction, water.recoil_cosine(energy, energy - ejected), angle)
    push(stack, Electron(position, onward, energy - binding - ejected, primary))
    if shell == water.CORE:
        anywhere = turned(direction, rng.uniform(-1, 1), azimuth(rng))
        push(stack, Electron(position, anywhere, water.AUGER, False))
        binding -= water.AUGER
    cosine = rng.uniform(-1, 1) if ejected < ISOTROPIC else water.recoil_cosine(energy, ejected)
    push(stack, Electron(position, turned(direction, cosine, angle + math.pi), ejected, False))
    return binding


def push(stack: list[Electron], electron: Electron) -> None:
    """Adds an electron to the stack, or raises `OverflowError` if the stack is full."""
    if len(stack) >= STACK:
        raise OverflowError("too many electrons are waiting to be followed")
    stack.append(electron)


def azimuth(rng: Stream) -> Any:
    """Draws a uniform angle around the direction of flight."""
    return math.tau * rng.random()


def turned(direction: Any, cosine: float, angle: float) -> Any:
    """Returns the unit vector at a polar `cosine` to `direction`, and at azimuth `angle`.

    The vector is built around the z axis, and then moved by the Householder reflection that maps
    that axis onto `direction`.
    """
    sine, pole = math.sqrt(max(1 - cosine**2, 0)), math.copysign(1, direction[2])
    upright = np.array([sine * math.cos(angle), sine * math.sin(angle), -pole * cosine])
    normal = direction + np.array([0, 0, pole])
    return upright - normal * (normal @ upright / abs(normal[2]))
