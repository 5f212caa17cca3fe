"""Runs each file in `private/` in a process that has a network of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "name", ["ray", "rooms", pytest.param("rooms_in_chromium", marks=pytest.mark.browser)]
)
def test_in_a_private_network(name):
    file = Path(__file__).with_name("private") / f"test_{name}.py"
    command = [sys.executable, "-m", "pytest", "-q", "--no-chromium", "-pno:cacheprovider", file]
    done = subprocess.run(
        ["sh", ROOT / ".ci" / "private-network", *command],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
    )
    if done.returncode:
        pytest.fail(done.stdout, pytrace=False)
    assert " passed" in done.stdout and " skipped" not in done.stdout
