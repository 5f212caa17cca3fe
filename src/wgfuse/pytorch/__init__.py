"""Everything that needs PyTorch. `wgfuse.torch` holds the public names.

`aten/` compiles and runs graphs, and is all that `torch.compile(backend="wgfuse")` loads. `eager/`
builds the device "webgpu" on top of it. The modules beside them serve both.
"""
