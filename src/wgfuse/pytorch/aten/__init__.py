"""Runs graphs of PyTorch's ATen operations. `backend` is what `torch.compile` loads.

Importing it must not add the device "webgpu". PyTorch would take that for its accelerator, which a
program that only compiles should not have to live with.
"""
