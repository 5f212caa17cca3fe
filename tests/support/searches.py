"""Parameters for tests of the optimisers.

Each method has its own kernels for each runner, precision and number of parameters, and compiling
them is most of what these tests cost. So the quick run takes only some of the combinations.
"""

import pytest

from support.effort import rarely
from wgfuse.evolve.problem import METHODS


def each_method(quick=METHODS, methods=METHODS):
    cases = [method if method in quick else rarely(method) for method in methods]
    return pytest.mark.parametrize("method", cases)


def each_method_and_runner(quick=METHODS, methods=METHODS):
    """The quick run takes the methods in `quick`, on the GPU."""
    cases = [
        (method, device) if method in quick and device == "gpu" else rarely(method, device)
        for device in ("gpu", "cpu")
        for method in methods
    ]
    return pytest.mark.parametrize(("method", "device"), cases)


each_runner = pytest.mark.parametrize("device", ["gpu", rarely("cpu")])
