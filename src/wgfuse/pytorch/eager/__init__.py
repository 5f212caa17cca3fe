"""The device "webgpu", on which PyTorch runs one operation at a time."""
