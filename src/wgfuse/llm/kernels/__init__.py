"""The WGSL of language models. shaders.py links it."""
