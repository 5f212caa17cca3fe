"""Whole tracks: against published figures, and in CPython and both runners against each other."""

import functools

import numpy as np
import pytest
from scipy import stats
from support.effort import rarely
from support.oracle import in_cpython

import wgfuse
from wgfuse.workloads import tracks


@functools.cache
def simulated(energy, primaries, device="cpu", seed=1):
    return tracks.simulate(energy, primaries, seed=seed, device=device)


@pytest.mark.parametrize(
    ("energy", "primaries", "geant4_dna", "within"),
    [
        (1e3, 4000, 90.3, 0.25),
        (5e3, 600, 877.6, 0.12),
        (1e4, 800, 2747.5, 0.06),
        (2e4, 200, 9096, 0.06),
    ],
)
def test_the_path_is_geant4s_and_energy_is_conserved(energy, primaries, geant4_dna, within):
    report = simulated(energy, primaries)
    assert report.estimate("path_nm").mean == pytest.approx(geant4_dna, rel=within)
    np.testing.assert_allclose(report.totals.deposited_ev, energy, rtol=1e-3)
    assert report.dose.cube.numpy().sum() == pytest.approx(energy * primaries, rel=1e-2)


def test_the_ionisations_are_geant4s():
    assert simulated(1e4, 800).estimate("ionisations").mean == pytest.approx(509, rel=0.05)


def test_cpython_and_both_runners_agree():
    """With different seeds, so that they share no draws. At 700 eV there are Auger electrons."""
    plain = in_cpython(tracks.primary, range(40), 700.0, tracks.Dose(50, 1), wgfuse.Random(3))
    cpu, gpu = vars(simulated(700, 4000).totals), vars(simulated(700, 1000, "gpu", 2).totals)
    for other in plain, gpu:
        np.testing.assert_allclose(other["deposited_ev"], 700, rtol=1e-3)
        for field in "path_nm", "ionisations", "excitations", "elastic_collisions":
            assert stats.mannwhitneyu(other[field], cpu[field]).pvalue > 1e-3, field


def test_float32_is_enough_for_every_estimate():
    narrow = simulated(1e3, 4000)
    wide = tracks.simulate(1e3, 4000, seed=1, device="cpu", dtype="float64")
    assert (narrow.totals.path_nm.dtype, wide.totals.path_nm.dtype) == ("float32", "float64")
    for field in "path_nm", "ionisations", "excitations", "elastic_collisions", "single_breaks":
        mean, error = wide.estimate(field)
        assert narrow.estimate(field).mean == pytest.approx(mean, abs=error), field


@pytest.mark.parametrize(("dtype", "error"), [("float32", 1e-4), rarely("float64", 1e-11)])
def test_a_track_can_be_replayed_in_plain_python(device, dtype, error):
    """With the same draws, until a rounding error tips some choice. In a short one none does."""
    report = tracks.simulate(100, 8, seed=4, extent=30, device=device, dtype=dtype)
    dose, rng = tracks.Dose(30, 64), wgfuse.Random(4)
    plain = [tracks.primary(i, 100.0, dose, rng.stream(i, dtype=dtype)) for i in range(8)]
    assert list(report.totals.elastic_collisions) == [each.elastic_collisions for each in plain]
    np.testing.assert_allclose(report.totals.path_nm, [each.path_nm for each in plain], rtol=error)
    np.testing.assert_allclose(report.dose.cube.numpy(), dose.cube.numpy(), atol=1e-2)


def test_the_dose_is_a_histogram_of_the_events():
    dose, rng = tracks.Dose(2.0, 5), wgfuse.Random(0)
    track = list(tracks.events(400.0, rng.stream(0)))
    for event in track:
        dose.add(event.position, event.deposit)
    places, energies = np.array([e.position for e in track]), [e.deposit for e in track]
    cube, _ = np.histogramdd(places, [np.linspace(-2, 2, 6)] * 3, weights=energies)
    shells, _ = np.histogram(np.linalg.norm(places, axis=1), 100, (0, 2), weights=energies)
    assert 0 < shells.sum() < cube.sum() < 399
    np.testing.assert_allclose(dose.cube.numpy(), cube, atol=1e-3)
    np.testing.assert_allclose(dose.shells.numpy(), shells, atol=1e-3)


def test_a_wide_grid_holds_all_the_energy_in_joules():
    report = tracks.simulate(1000, 200, voxels=9, extent=900, device="cpu")
    (edges, dose), (radii, radial) = report.grid(), report.radial()
    voxel, shells = (edges[1] - edges[0]) ** 3, 4 / 3 * np.pi * np.diff(radii**3)
    for joules in np.sum(dose * voxel) * 1e-24, np.sum(radial * shells) * 1e-24:
        assert joules == pytest.approx(1000 * 1.602177e-19, rel=1e-3, abs=0)


def test_errors_are_those_of_the_mean():
    report = simulated(1e3, 4000)
    assert report.estimate("path_nm").error == pytest.approx(stats.sem(report.totals.path_nm), 1e-4)
    assert simulated(1e3, 1).estimate("path_nm").error is None


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"energy": 99.9}, ValueError, "from 100 to 20,000 eV"),
        ({"energy": 20_001}, ValueError, "where the model holds"),
        ({"energy": float("nan")}, ValueError, "not nan"),
        ({"energy": "1000"}, TypeError, "must be a number"),
        ({"primaries": 0}, ValueError, "primaries must be from 1 to"),
        ({"primaries": 1e3}, TypeError, "must be an integer"),
        ({"voxels": 257}, ValueError, "from 1 to 256"),
        ({"extent": 0}, ValueError, "extent must be from"),
        ({"seed": -1}, ValueError, "A seed must be"),
    ],
)
def test_what_is_out_of_range_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        tracks.simulate(**{"energy": 1000, **arguments})
