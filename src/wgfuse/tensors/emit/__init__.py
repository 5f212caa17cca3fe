"""Writes a fused kernel's WGSL: a file of `kernels/`, and the formulas that it calls."""
