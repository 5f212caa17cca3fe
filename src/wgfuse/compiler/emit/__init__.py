"""IR to source text: WGSL for any WebGPU device, and Python for Numba."""
