"""Finds devices, and runs a `Program` on one. It knows nothing of what the program is for."""
