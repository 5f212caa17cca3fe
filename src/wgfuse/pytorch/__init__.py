"""Everything that needs PyTorch. `wgfuse.torch` holds the public names."""
