"""Shares each row among a team of threads: part of a subgroup, a workgroup, or many workgroups."""
