"""wgfuse's peers, as an expert in each would use it.

`workloads` has the equations, for any array library, and each `with_` module has one peer's forms
of them. A form is a function of a `Case` that puts the inputs on the device and returns `run`.
`run(n)` queues n calls, waits once, and gives the last one's results as a NumPy array.

`searches` has the optimisers that `optimisers.py` compares with, and `jax_searches` those that
`speed.py` times.
"""
