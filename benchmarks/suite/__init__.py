"""Everyday programs, their inputs, and their peers in CUDA, JAX, NumPy and Numba.

    program = suite.PROGRAMS["heat"]
    arguments = program.arguments("few", "float32")
    results = wgfuse.fuse(program.function, dtype="float32").map(*arguments)

The settings are "few" and "many" rows, the same with fewer rows for a CPU ("few-cpu" and
"many-cpu"), and "tiny" for tests. Only the first argument is split into rows.
"""

from suite.catalogue import PROGRAMS

__all__ = ["PROGRAMS"]
