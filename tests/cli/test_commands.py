import json
import os
import subprocess
import sys

import pytest
from support.commands import json_of, run
from support.gym_replay import mean_return
from support.machines import NO_DRIVER

from wgfuse.runtime import selection


def wgfuse(*args, **environment):
    return subprocess.run(
        [sys.executable, "-m", "wgfuse", *args],
        env={**os.environ, "COLUMNS": "200", **environment},
        capture_output=True,
        encoding="utf-8",
    )


@pytest.mark.thorough  # tests/test_installed.py does the same on the CPU.
def test_the_defaults_solve_acrobot_in_gymnasium():
    done = wgfuse("evolve", "acrobot", "--json", "--device", "gpu")
    result = json.loads(done.stdout)
    assert {"x", "fun", "nit", "nfev", "success", "message", "history"} <= result.keys()
    assert result["device"] == str(selection.resolve("gpu"))
    replayed = mean_return(result["x"])
    assert replayed >= -100
    assert result["fun"] == pytest.approx(replayed, abs=15)
    assert "Evolving acrobot" in done.stderr


def test_the_summary_and_the_options():
    small = ["evolve", "cartpole", "--population", "16", "--generations", "2"]
    first = json.loads(wgfuse(*small, "--json", "--seed", "1", "--device", "gpu").stdout)
    again, other = (json_of(*small, "--seed", seed) for seed in "12")
    assert first == again
    assert first["x"] != other["x"]
    summary = run(*small, "--seed", "1").stdout
    for part in first["device"], f"{first['fun']:.1f}", "16 candidates, 2 generations, seed 1":
        assert part in summary


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["pong"], "There is no task 'pong'. The tasks are: acrobot, cartpole,"),
        (["acrobot", "--population", "0"], "`population` must be from 2"),
        (["acrobot", "--generations", "-1"], "`generations` must be from 1"),
        (["acrobot", "--seed", "-1"], "A seed must be from 0"),
        (["acrobot", "--device", "[/bold]"], "No device matches '[/bold]'"),
    ],
)
def test_a_mistake_gets_one_clear_message(args, message):
    done = run("evolve", *args, "--json", device=False)
    assert (done.exit_code, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: {message}")


def test_devices():
    found = json.loads(wgfuse("devices", "--json").stdout)
    assert [entry["default"] for entry in found] == [True] + [False] * (len(found) - 1)
    table = wgfuse("devices").stdout
    assert all(entry["name"] in table for entry in found)


@pytest.mark.thorough
@pytest.mark.parametrize("device", ["gpu", "opengl"])
def test_each_adapter_passes_the_conformance_suite(device):
    found = json_of("devices", "--test", "--device", device, device=False)
    assert [case for case in found["cases"] if case["problem"]] == []
    assert found["ok"] and len(found["cases"]) == 19
    assert found["workarounds"] == ["float32 is fenced against fast math"] * (
        "Mesa" in found["driver"]
    )


def test_with_no_adapter_the_suite_tests_the_cpu_and_says_nothing_of_the_user():
    done = wgfuse("devices", "--test", **NO_DRIVER)
    assert (done.returncode, done.stderr) == (0, "")
    assert "device:  CPU" in done.stdout
    assert "ok      float32: the order of operations" in done.stdout
    assert "This device gives right answers, with no workaround." in done.stdout
    assert os.path.expanduser("~") not in done.stdout  # noqa: PTH111


def test_devices_says_how_to_get_a_gpu():
    done = wgfuse("devices", **NO_DRIVER)
    assert "LLVM" in done.stdout
    assert "No hardware GPU was found. Install your GPU's Vulkan driver" in done.stdout
    assert (done.returncode, done.stderr) == (0, "")
