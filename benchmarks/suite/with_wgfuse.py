"""wgfuse, on the programs as they stand."""

import numpy as np

import wgfuse


def forms(case):
    function = wgfuse.fuse(case.program.function, dtype=case.dtype)
    arguments = [wgfuse.to_device(it) if type(it) is np.ndarray else it for it in case.arguments()]
    yield "map", lambda: function.map(*arguments)
