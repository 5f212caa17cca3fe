"""Transformations from IR to IR. `pipeline` gives their order."""
