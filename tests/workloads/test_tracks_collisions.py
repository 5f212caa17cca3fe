"""What one collision draws, against the published formulas, which are written out afresh here."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import wgfuse
from wgfuse.workloads.tracks import Kind, transport, water

MASS, MOLECULES, BOHR = 510_998.95, 33.43, 0.0529
SHELLS = {10.79: 61.91, 13.39: 59.52, 16.05: 48.36, 32.30: 70.71, 539.0: 796.2}
STATES = {
    8.22: (0.0205, 4.9801, 0.4757),
    10.00: (0.0209, 3.3850, 0.3483),
    11.24: (0.0130, 2.8095, 0.4443),
    12.61: (0.0026, 1.9242, 0.3429),
    13.77: (0.0025, 3.4624, 0.4379),
}
ALONG = np.array([0.48, -0.6, -0.64])
RARE = 1e-4  # A p-value below this fails. There are some 60 of them, all seeded.


def spectrum(energy, binding):
    """Secondaries' energies, and the cross-section for those up to each."""
    t, u = energy / binding, SHELLS[binding] / binding
    w = np.geomspace(1, (t + 1) / 2, 4000) - 1
    a, b = 1 / (w + 1), 1 / (t - w)
    shape = a**2 + b**2 - (a + b) / (t + 1) + math.log(t) * (a**3 + b**3)
    scale = 8 * math.pi * BOHR**2 * (13.606 / binding) ** 2 / (t + u + 1)
    return w * binding, scale * integrate.cumulative_trapezoid(shape, w, initial=0)


def channels(energy):
    """The cross-section for each deposit. That of the core lacks its Auger electron."""
    found = {b - 503 * (b > 503): spectrum(energy, b)[1][-1] for b in SHELLS if energy > b}
    for level, (a, c, p) in STATES.items():
        share, scale = level / energy, a / (2 * math.pi * BOHR * MOLECULES)
        found[level] = scale * share * math.log(c * energy / 13.6) * (1 - share) ** p
    return found


def rutherford(energy):
    """The screening, and the cross-section, from the integral over angles."""
    tau = energy / MASS
    n = 1.7e-5 * 10 ** (2 / 3) * (1.64 - 0.0825 * math.log(energy)) / (tau * (tau + 2))
    length = 1.44 * (energy + MASS) / (energy * (energy + 2 * MASS))
    angles, _ = integrate.quad(lambda cosine: (1 - cosine + 2 * n) ** -2, -1, 1)
    return n, 2 * math.pi * 110 * length**2 * angles


@wgfuse.fuse
def collide(row, energy, rng):
    stack = []
    event = transport.next_event(transport.Electron(np.zeros(3), ALONG, energy, True), stack, rng)
    return {
        "ionised": event.kind is Kind.IONISATION,
        "deposit": event.deposit,
        "flown": event.flown,
        "scatterings": event.scatterings,
        "kept": stack[0].energy,
        "ejected": stack[-1].energy,
        "all": sum(each.energy for each in stack),
        "onward": stack[0].direction,
        "away": stack[-1].direction,
        "cosine": water.elastic_cosine(water.screening(energy), rng),
    }


@functools.cache
def collisions(energy, device, rows=40_000):
    return collide.map(range(rows), energy, wgfuse.Random(int(energy)), device=device)


def follows(values, cdf):
    return stats.kstest(values, cdf).pvalue > RARE


ENERGIES = pytest.mark.parametrize("energy", [20.0, 700.0, 10_000.0])


@ENERGIES
def test_each_channel_has_its_share(energy, device):
    drawn, expected = collisions(energy, device), channels(energy)
    counts = [np.sum(np.abs(drawn["deposit"] - deposit) < 1e-3) for deposit in expected]
    shares = np.array(list(expected.values())) / sum(expected.values())
    assert stats.chisquare(counts, shares * len(drawn["deposit"])).pvalue > RARE
    np.testing.assert_allclose(drawn["deposit"] + drawn["all"], energy, rtol=1e-6)


@ENERGIES
def test_flights_and_elastic_collisions(energy, device):
    drawn, inelastic = collisions(energy, device), sum(channels(energy).values())
    n, elastic = rutherford(energy)
    assert follows(drawn["flown"], stats.expon(scale=1 / (MOLECULES * inelastic)).cdf)
    count = stats.geom(inelastic / (inelastic + elastic), loc=-1)
    assert drawn["scatterings"].mean() == pytest.approx(count.mean(), abs=4 * count.std() / 200)
    assert follows(drawn["cosine"], lambda c: 2 * n * (n + 1) / (1 - c + 2 * n) - n)


@ENERGIES
def test_secondaries_have_the_spectrum_of_their_shell(energy, device):
    drawn = collisions(energy, device)
    for binding in 10.79, 16.05:
        energies, cumulative = spectrum(energy, binding)
        cdf = functools.partial(np.interp, xp=energies, fp=cumulative / cumulative[-1])
        assert follows(drawn["ejected"][np.abs(drawn["deposit"] - binding) < 1e-3], cdf)


def test_directions_are_those_of_a_binary_collision(device):
    drawn = collisions(10_000.0, device)
    direct = drawn["ionised"] & (drawn["scatterings"] == 0)
    fast, slow = direct & (drawn["ejected"] >= 50), direct & (drawn["ejected"] < 50)

    def momentum(energy):
        return np.sqrt(energy * (energy + 2 * MASS))[..., None]

    ejected = drawn["ejected"][fast].astype(float)
    after = (
        momentum(ejected) * drawn["away"][fast] + momentum(1e4 - ejected) * drawn["onward"][fast]
    )
    assert len(ejected) > 1000
    np.testing.assert_allclose(after / momentum(np.array(1e4)) - ALONG, 0, atol=1e-4)
    for axis in *np.eye(3), ALONG:
        assert follows(drawn["away"][slow] @ axis, stats.uniform(-1, 2).cdf)


@pytest.mark.parametrize(("energy", "estar"), [(10_000.0, 2.256), (20_000.0, 1.317)])
def test_the_stopping_power_is_estars(energy, estar):
    drawn = collisions.__wrapped__(energy, "cpu", 2_000_000)
    loss = np.mean(energy - drawn["kept"], dtype=float)
    assert loss / np.mean(drawn["flown"], dtype=float) == pytest.approx(estar, rel=0.05)


@given(st.floats(0, math.pi), st.floats(0, 7), st.floats(-1, 1), st.floats(0, 7))
def test_a_turn_keeps_the_length_and_makes_the_angle(polar, azimuth, cosine, angle):
    old = np.array(
        [*math.sin(polar) * np.array([math.cos(azimuth), math.sin(azimuth)]), math.cos(polar)]
    )
    new, opposite = (transport.turned(old, cosine, angle + turn) for turn in (0, math.pi))
    assert (new @ new, new @ old) == pytest.approx((1, cosine), abs=1e-12)
    np.testing.assert_allclose(new + opposite, 2 * cosine * old, atol=1e-12)


def test_a_full_stack_faults():
    electron = transport.Electron(np.zeros(3), ALONG, 1000.0, True)
    with pytest.raises(OverflowError, match="too many electrons"):
        transport.next_event(electron, [electron] * transport.STACK, wgfuse.Random(0).stream(0))
