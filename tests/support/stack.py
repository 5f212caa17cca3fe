"""Spares deep recursion, as in Dynamo and in wgfuse's front end, a page fault at many calls.

CPython keeps its frames in chunks of 16 kB, and gives a chunk back to the system as soon as it is
empty. A loop at the end of one chunk therefore maps and unmaps the next at every call.
"""


def on_a_long_stack(function):
    return function()


# This frame needs just over 1 MB, so it gets a chunk of 2 MB, and later frames use the rest.
on_a_long_stack.__code__ = on_a_long_stack.__code__.replace(co_stacksize=2**17)
