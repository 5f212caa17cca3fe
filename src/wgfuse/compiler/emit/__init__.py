"""IR to source text: WGSL for any WebGPU device, and LLVM's assembly language for the CPU."""
