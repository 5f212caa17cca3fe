"""The kernels that all methods share, written in the same Python subset as an objective."""
