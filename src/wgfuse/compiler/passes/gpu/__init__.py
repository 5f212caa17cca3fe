"""The passes for WebGPU."""
