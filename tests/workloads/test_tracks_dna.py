"""The DNA target, against a search of all its sites, and SciPy's matching."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, spatial, stats
from scipy.sparse.csgraph import maximum_bipartite_matching

import wgfuse
from wgfuse.workloads.tracks import dna


def place_of(helix, pair, strand):
    angle = 2 * np.pi * (pair / 10.5 + strand / 2)
    return np.array([0.34 * pair, 150 * helix[0] + np.cos(angle), 150 * helix[1] + np.sin(angle)])


def test_a_deposit_goes_to_the_site_within_reach():
    sites = [((-1, 2), pair, strand) for pair in range(-40, 40) for strand in (0, 1)]
    points = np.random.default_rng(0).uniform([-9, -151.5, 298.5], [9, -148.5, 301.5], (4000, 3))
    distances, nearest = spatial.KDTree([place_of(*site) for site in sites]).query(points)
    expected = [sites[i] if d <= 0.29 else None for d, i in zip(distances, nearest, strict=True)]
    assert len(set(expected)) > 50
    assert [dna.site_at(point) for point in points] == expected


@given(
    st.sets(
        st.tuples(st.tuples(st.just(0), st.integers(0, 1)), st.integers(0, 40), st.integers(0, 1))
    )
)
def test_as_many_breaks_pair_up_as_can(sites):
    broken = [dna.Site(*site) for site in sites]
    near = [
        [a.helix == b.helix and abs(a.pair - b.pair) <= 10 and a.strand < b.strand for b in broken]
        for a in broken
    ]
    matches = maximum_bipartite_matching(sparse.csr_array(near)) if broken else np.zeros(0)
    assert dna.double_breaks(broken) == np.sum(matches >= 0)


def test_breaks_rise_with_the_energy_that_a_site_gathers(device):
    @wgfuse.fuse
    def breaks(energy, places, rng):
        damage = dna.Damage(np.zeros(3))
        for place in places:
            damage.add(place, energy / 2)
        return damage.breaks(rng)

    # Each is hit twice. The first two are ten pairs apart, and the third is on another helix.
    sites = [((0, 1), -4, 0), ((0, 1), 6, 1), ((1, 1), 6, 0)]
    places = np.array([place_of(*site) for site in sites] * 2 + [[0, 75, 75]])
    energies = np.repeat([5.0, 18.0, 37.5], 1000)
    found = breaks.map(energies, places, wgfuse.Random(0), device=device)
    single, double = np.reshape(found, (2, 3, 1000))
    assert not np.any(single[0] | double[0]) and np.all((single[2] == 1) & (double[2] == 1))
    chance = (18 - 5) / 32.5
    assert stats.binomtest(int(double[1].sum()), 1000, chance**2).pvalue > 1e-3
    assert stats.binomtest(int(np.sum(single[1] + 2 * double[1])), 3000, chance).pvalue > 1e-3


def test_the_lattice_repeats_with_its_period():
    point = place_of((0, 0), 3, 1)
    assert dna.site_at(point + dna.PERIOD) == ((1, 1), 24, 1)
    assert dna.PERIOD[0] == pytest.approx(21 * 0.34)
