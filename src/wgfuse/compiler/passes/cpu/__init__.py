"""The passes for the CPU runner."""
