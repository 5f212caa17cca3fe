"""A job's WGSL: a file of `kernels/`, with the job's formulas as the functions that it calls."""
