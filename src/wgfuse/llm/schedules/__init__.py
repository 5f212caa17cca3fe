"""The ways to lay one model out as a `Program`."""
