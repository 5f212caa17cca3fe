"""Saving a search to a file, and resuming from one."""
