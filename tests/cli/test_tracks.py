from pathlib import Path

import numpy as np
import pytest
from support.commands import error_of, json_of, run

from wgfuse.workloads import tracks

SMALL = "tracks", "--energy", 300, "--primaries", 200, "--seed", 7, "--device", "cpu"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_json_and_files():
    files = "--out", "dose.npz", "--voxels", 8, "--plot", "track.svg"
    found = json_of(*SMALL, *files, device=False)
    report = tracks.simulate(300, 200, seed=7, voxels=8, device="cpu")
    assert found == report.to_json()
    assert found["mean_path_nm"] == pytest.approx(report.totals.path_nm.mean())
    assert found["ionisations_per_primary"] == pytest.approx(report.totals.ionisations.mean())
    assert found["deposited_ev"] == pytest.approx(300 * 200, rel=1e-3)
    assert 0 < found["standard_errors"]["mean_path_nm"] < found["mean_path_nm"] / 5
    with np.load("dose.npz") as saved:
        assert (saved["format"], saved["version"], saved["seed"]) == ("wgfuse-dose", 1, 7)
        np.testing.assert_array_equal(saved["dose_gy"], report.grid()[1])
        assert (saved["dose_gy"].shape, saved["edges_nm"].shape) == ((8, 8, 8), (9,))
    drawing = Path("track.svg").read_text(encoding="utf-8")
    assert "One track of 300 eV" in drawing and "Radial dose" in drawing


@pytest.mark.thorough
def test_float32_is_the_default_and_float64_loses_no_energy():
    assert json_of(*SMALL, device=False)["dtype"] == "float32"
    found = json_of(*SMALL, "--dtype", "float64", "--out", "dose.npz", device=False)
    assert found["deposited_ev"] == pytest.approx(300 * 200, rel=1e-13)
    with np.load("dose.npz") as saved:
        assert saved["dtype"] == found["dtype"] == "float64"


def test_the_summary_gives_errors_and_says_what_is_too_rare():
    lines = run(*SMALL, device=False).stdout.splitlines()
    assert "+/-" in next(line for line in lines if "Ionisations" in line)
    assert "too few" in next(line for line in lines if "Double strand" in line)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--energy 10", "The energy must be from 100 to 20,000 eV"),
        ("--energy inf", "The energy must be from"),
        ("--primaries -5", "primaries must be from 1"),
        ("--out dose.json", "must end in .npz"),
        ("--out none/dose.npz", "No such file or directory"),
        ("--plot track.txt", "must end in one of .png"),
    ],
)
def test_a_mistake_gets_one_clear_message(args, message):
    assert message in error_of("tracks", *args.split())
