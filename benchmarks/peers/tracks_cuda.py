"""Runs tracks.cu through CuPy, with fast math."""

import functools
import math
from pathlib import Path

import cupy
import numpy as np

from peers import tracks_numba as shared
from wgfuse.workloads.tracks import dna, scoring, transport, water

BLOCK = 128
FEWEST = 20  # A warp goes on with elastic collisions while more than so many of 32 need to.


def _constants():
    named = {**vars(water), **vars(dna), **vars(transport), **vars(shared)}
    named.update(SCREENING=1.7e-5 * water.Z ** (2 / 3), SHELLS=scoring.SHELLS)
    named.update(RUTHERFORD=math.pi * water.Z * (water.Z + 1))
    for name, value in named.items():
        if name.isupper() and isinstance(value, np.ndarray):
            yield f"__constant__ float {name}[] = {{{', '.join(f'{x:e}f' for x in value)}}};"
        elif name.isupper() and isinstance(value, int | float):
            yield f"constexpr {'int' if isinstance(value, int) else 'float'} {name} = {value};"


@functools.cache
def _kernel():
    source = "\n".join([*_constants(), Path(__file__).with_name("tracks.cu").read_text()])
    return cupy.RawKernel(source, "tracks", options=("--use_fast_math", "--std=c++17"))


def simulate(energy, primaries, seed, voxels, extent, fewest=FEWEST):
    """As `tracks_numba.simulate`."""
    cube, shells = cupy.zeros((voxels,) * 3), cupy.zeros(scoring.SHELLS)
    totals = cupy.full((primaries, len(shared.FIELDS)), np.nan, np.float32)
    most = cupy.cuda.Device().attributes["MultiProcessorCount"] * 1024
    blocks = math.ceil(min(primaries, most) / BLOCK)
    numbers = *np.float32([energy, extent]), *np.int32([voxels, seed, primaries, fewest])
    _kernel()((blocks,), (BLOCK,), (*numbers, cupy.zeros(1, np.int32), cube, shells, totals))
    return scoring.Totals(*totals.get().T), cube.get(), shells.get()
