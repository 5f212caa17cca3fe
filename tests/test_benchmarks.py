"""The benchmarks' own problems are what they claim to be."""

import runpy
from pathlib import Path

import pytest

BBOB = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "bbob.py"))


@pytest.mark.parametrize("number", BBOB["FUNCTIONS"])
def test_each_bbob_function_is_cocos(number):
    for dimensions in 2, 10:
        for index in range(1, 16):
            assert BBOB["coco_error"](number, dimensions, index, BBOB["FUNCTIONS"][number]) < 1e-9
