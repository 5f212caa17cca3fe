"""Finds a model, and reads its files into a `Config` and lazy `Weights`."""
