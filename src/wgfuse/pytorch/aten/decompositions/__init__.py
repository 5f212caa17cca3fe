"""Rewrites ATen's operations in terms of the core that has lowerings, and keeps their checks."""
