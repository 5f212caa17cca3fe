"""Transformations from IR to IR. Each of the `targets` lists the ones that it runs, in order."""
