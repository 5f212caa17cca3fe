"""IR to LLVM's assembly language, which the CPU runner optimises, links and caches."""
