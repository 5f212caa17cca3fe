"""The parts of `speed.py`, in the order that it uses them.

`cases` has the work and `plan` says who does it. `running` has `workers` compile it, `oracle` check
it and `timing` time it. `results` keeps the figures, for `tables` and `charts`.
"""
