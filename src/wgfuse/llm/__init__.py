"""Language models on a handful of fused kernels."""
