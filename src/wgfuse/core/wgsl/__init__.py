"""A reader and a linker of WGSL, and the library of it that all kernels share."""
