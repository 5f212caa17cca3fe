"""A compiler for graphs of tensor operations. It needs neither PyTorch nor a GPU.

The stages, in order: `graph` describes each tensor by a formula for one element, `fusion` gathers
tensors into kernels, `memory` gives them buffers, `emit/` writes the WGSL, and `plan` joins those.
"""
