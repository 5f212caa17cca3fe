"""Hand-written CUDA, with no fast math and no library. The kernels are in `cuda/`."""

import inspect
import math
from pathlib import Path

import cupy
import numpy as np

FOLDER = Path(__file__).with_name("cuda")
SOURCE = "".join(path.read_text() for path in [FOLDER / "team.cuh", *sorted(FOLDER.glob("*.cu"))])

# The teams that are tried at few rows, and at many. A team is a number of threads, or a number of
# blocks and the threads in each.
TEAMS = {
    "option": ([1], [1]),
    "lorenz": ([1], [1]),
    "mandelbrot": ([1], [1]),
    "kalman": ([1], [1]),
    "epidemic": ([1], [1]),
    "price_path": ([32, 128], [1]),
    "asian_option": ([(16, 256), (4, 1024)], [32, 256]),
    "bootstrap": ([(2, 512), (4, 256)], [128, 512]),
    "particle_filter": ([1024, (8, 512), (8, 1024)], [128, 256]),
    "ising": ([1024, (8, 256), (8, 1024)], [32, 128]),
    "heat": ([512, 1024], [32, 64, 128]),
    "wave": ([256, 1024], [32, 64]),
    "reaction": ([(32, 512), (32, 1024), (16, 1024)], [512, 1024]),
    "plate": ([(128, 512), (128, 1024)], [64, 128, 256]),
    "conjugate_gradients": ([(64, 512), (64, 1024), (32, 1024)], [64, 128, 256]),
    "edit_distance": ([32], [1, 32]),
    "binomial_tree": ([256, 512, 1024], [32, 64]),
    "matrix_exponential": ([(16, 256), (32, 128)], [32, 64]),
    "gaussian_process": ([256, 1024], [32, 128]),
    "input_output": ([512, 1024], [32, 64]),
    "gravity": ([(128, 256), (128, 1024)], [128]),
    "lennard_jones": ([(64, 256), (128, 256)], [32, 128]),
    "likelihood": ([(16, 256), (64, 256)], [32, 256]),
    "k_means": ([(32, 256), (32, 512)], [32, 64]),
    "histogram": ([(4, 1024), (16, 256)], [128, 256]),
    "gini": ([(16, 1024), (32, 1024), (64, 256)], [256, 512]),
    "quartiles": ([(8, 1024), (16, 1024), (32, 512)], [32, 64]),
    "moving_averages": ([1024, (4, 1024), (32, 512)], [128, 256, 512]),
    "bollinger": ([1024, (2, 512), (8, 256)], [32, 128]),
}


def forms(case):
    program = case.program
    names = list(inspect.signature(program.inputs).parameters)[1:]
    sizes = {name.upper(): size for name, size in zip(names, case.sizes, strict=True)}
    # Whole numbers are among the sizes, and a kernel makes its own random numbers.
    inputs = [
        np.dtype(case.dtype).type(it) if isinstance(it, float) else cupy.asarray(np.asarray(it))
        for it in case.arguments()
        if isinstance(it, float) or hasattr(it, "dtype")
    ]
    few, many = TEAMS[case.name]
    for team in few if case.setting == "few" else many:
        blocks, threads = team if isinstance(team, tuple) else (1, team)
        yield f"{blocks} × {threads} threads", _launcher(case, sizes, inputs, blocks, threads)


def _launcher(case, sizes, inputs, blocks, threads):
    rows, device = sizes["ROWS"], cupy.cuda.Device().attributes
    while blocks > device["MultiProcessorCount"]:
        blocks //= 2
    block = threads
    if threads <= 32:  # Rows share a block. Small blocks spread few rows over the whole GPU.
        block *= math.gcd(rows, (128 if rows * threads > 2**14 else 32) // threads)
    macros = {
        case.name.upper(): 1,
        "REAL": "double" if case.dtype == "float64" else "float",
        "TEAM": blocks * threads,
        "BLOCK": block,
        "SHARED_LIMIT": device["MaxSharedMemoryPerBlockOptin"] - 20_000,  # Leaves some for others.
        **sizes,
    }
    options = "--std=c++17", *(f"-D{name}={value}" for name, value in macros.items())
    module = cupy.RawModule(code=SOURCE, options=options)

    def read(name, count):
        return cupy.ndarray(count, np.int32, module.get_global(name)).get().tolist()

    (width, whole), (shared,) = read("result", 2), read("shared_bytes", 1)
    kernel = module.get_function("program")
    kernel.max_dynamic_shared_size_bytes = shared
    results = cupy.zeros((rows, width), np.int32 if whole else case.dtype)
    launch = (rows * blocks * threads // block,), (block,), (results, *inputs)

    def run():
        kernel(*launch, shared_mem=shared)
        return results.get()

    return run
