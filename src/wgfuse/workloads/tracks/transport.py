"""Follows an electron and all that it sets free, one collision at a time."""

import math
from collections.abc import Iterator
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from wgfuse.core.random import Stream
from wgfuse.workloads.tracks import water

CUTOFF = float(water.LEVELS[0])  # Below it, nothing here takes energy from an electron.
ISOTROPIC = 50.0  # A slower secondary has no memory of the direction.
# A secondary is followed first, and has under half of its parent's energy. So from 20 keV no more
# than 12 parents wait, with 6 Auger electrons among them.
STACK = 24


class Electron(NamedTuple):
    position: Any
    direction: Any
    energy: float
    primary: bool


class Kind(Enum):
    IONISATION = "ionisation"
    EXCITATION = "excitation"
    STOP = "stop"


class Event(NamedTuple):
    """Energy left at one place."""

    kind: Kind
    position: Any
    deposit: float
    primary: bool  # Whether the primary electron left it.
    flown: float  # By that electron, since its last event.
    scatterings: int  # The elastic collisions on the way.


def events(energy: float, rng: Stream) -> Iterator[Event]:
    """The track of an electron that starts at the origin, along z."""
    stack = [Electron(np.zeros(3), np.array([0.0, 0.0, 1.0]), energy, True)]
    while stack:
        yield next_event(stack.pop(), stack, rng)


def next_event(electron: Electron, stack: list[Electron], rng: Stream) -> Event:
    """Flies an electron to where it next loses energy. Those that leave there go on the stack."""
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
    """Pushes the electrons that leave, and returns the energy that stays."""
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
    if len(stack) >= STACK:
        raise OverflowError("too many electrons are waiting to be followed")
    stack.append(electron)


def azimuth(rng: Stream) -> Any:
    return math.tau * rng.random()


def turned(direction: Any, cosine: float, angle: float) -> Any:
    """The unit vector at `cosine` to `direction`, and at `angle` round it.

    It is laid out round the z axis, and reflected by the mirror that takes that to `direction`.
    """
    sine, pole = math.sqrt(max(1 - cosine**2, 0)), math.copysign(1, direction[2])
    upright = np.array([sine * math.cos(angle), sine * math.sin(angle), -pole * cosine])
    normal = direction + np.array([0, 0, pole])
    return upright - normal * (normal @ upright / abs(normal[2]))
