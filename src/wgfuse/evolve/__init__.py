"""Evolutionary optimisers whose whole population stays on the device."""
