"""IR to WGSL, within WebGPU's default limits, and with no feature that the tuning lacks."""
