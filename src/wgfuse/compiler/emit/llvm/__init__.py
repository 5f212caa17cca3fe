"""IR to LLVM's assembly language, which Numba links, optimises and caches for the CPU runner."""
