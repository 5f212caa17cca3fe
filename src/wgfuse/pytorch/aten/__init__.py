"""Runs graphs of PyTorch's ATen operations. `backend` is what `torch.compile` loads.

It lies outside `wgfuse.torch`, as importing that adds a device to PyTorch, which a program that
only compiles should not have to live with.
"""
