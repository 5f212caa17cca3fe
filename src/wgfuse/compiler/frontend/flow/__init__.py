"""Branches and loops that the kernel decides, and the merging of values where paths meet."""
