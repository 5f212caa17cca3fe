"""How an electron collides with liquid water. Energies are in eV, and lengths in nm.

Ionisation is the binary-encounter-Bethe model of Kim and Rudd (Phys. Rev. A 50, 3954, 1994).
Excitation is Emfietzoglou's fit of 2003. Elastic scattering is Rutherford's, with the screening
that Geant4-DNA takes from Nucl. Instrum. Methods 155, 145 (1978).
"""

import math
from typing import Any

import numpy as np

from wgfuse.core.random import Stream

MOLECULES = 33.43  # A cubic nm holds this many.
BOHR = 0.0529
RYDBERG = 13.606
REST_ENERGY = 510_998.95
COULOMB = 1.44  # e² / 4πε₀.
Z = 10

# These are the binding and mean kinetic energies of each shell, which holds two electrons.
BINDING = np.array([10.79, 13.39, 16.05, 32.30, 539.0])
KINETIC = np.array([61.91, 59.52, 48.36, 70.71, 796.2])
CORE = len(BINDING) - 1  # A hole in this shell emits an Auger electron.
AUGER = 503.0

# These are the energy of each excited state, and the fit's parameters A, C and P.
LEVELS = np.array([8.22, 10.00, 11.24, 12.61, 13.77])
STRENGTH = np.array([0.0205, 0.0209, 0.0130, 0.0026, 0.0025])
BETHE = np.array([4.9801, 3.3850, 2.8095, 1.9242, 3.4624])
ONSET = np.array([0.4757, 0.3483, 0.4443, 0.3429, 0.4379])


def ionisation(energy: float) -> Any:
    """Returns the ionisation cross-section of each shell, in nm²."""
    t, u = np.maximum(energy / BINDING, 1), KINETIC / BINDING
    scale = 8 * math.pi * BOHR**2 * (RYDBERG / BINDING) ** 2 / (t + u + 1)
    log, inverse = np.log(t), 1 / t
    return scale * (log * (1 - inverse**2) / 2 + 1 - inverse - log / (t + 1))


def excitation(energy: float) -> Any:
    """Returns the cross-section of each excited state, in nm²."""
    share = np.minimum(LEVELS / energy, 1)
    scale = STRENGTH / (2 * math.pi * BOHR * MOLECULES)
    return scale * share * np.log(BETHE * energy / 13.6) * (1 - share) ** ONSET


def screening(energy: float) -> float:
    """Returns the screening parameter of the Rutherford cross-section."""
    tau = energy / REST_ENERGY
    return float(1.7e-5 * Z ** (2 / 3) * (1.64 - 0.0825 * math.log(energy)) / (tau * (tau + 2)))


def elastic(energy: float) -> float:
    """Returns the elastic cross-section, in nm²."""
    n = screening(energy)
    length = COULOMB * (energy + REST_ENERGY) / (energy * (energy + 2 * REST_ENERGY))
    return math.pi * Z * (Z + 1) * length**2 / (n * (n + 1))


def elastic_cosine(n: float, rng: Stream) -> float:
    """Draws the cosine of an elastic scattering angle, for the screening parameter `n`."""
    r: float = rng.random()
    return 1 - 2 * n * r / (1 + n - r)


def ejected_energy(energy: float, binding: float, rng: Stream) -> float:
    """Draws the energy of the slower of the two electrons that leave an ionisation.

    With x = w + 1 and y = t - w, the spectrum is g(x) + g(y) - 1/xy, for g(x) = 1/x² + ln t/x³.
    So x is drawn from one of the terms of g, on 1 to t, and the last term rejects at most half.
    """
    t = energy / binding
    log = math.log(t)
    close, distant = 1 - 1 / t, 1 - 1 / t**2
    while True:
        if rng.random() * (close + log * distant / 2) < close:
            x = 1 / (1 - close * rng.random())
        else:
            x = 1 / math.sqrt(1 - distant * rng.random())
        y = t + 1 - x
        if rng.random() * x * y * ((1 + log / x) / x**2 + (1 + log / y) / y**2) >= 1:
            return float(binding * max(min(x, y) - 1, 0))


def recoil_cosine(energy: float, share: float) -> float:
    """Returns the cosine at which an electron leaves a free collision with `share` of `energy`."""
    return math.sqrt(share * (energy + 2 * REST_ENERGY) / (energy * (share + 2 * REST_ENERGY)))
