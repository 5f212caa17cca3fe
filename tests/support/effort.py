"""`THOROUGH=1` runs more of the tests that compile many kernels than CI has time for."""

import os

import pytest
from hypothesis import settings

THOROUGH = os.environ.get("THOROUGH", "0") not in ("", "0")


def examples(usual, thorough):
    return settings(max_examples=thorough if THOROUGH else usual)


def rarely(*values):
    """A case for `parametrize` that only a thorough run takes."""
    return pytest.param(*values, marks=pytest.mark.thorough)
