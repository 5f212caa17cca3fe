"""wgfuse, on the programs as they stand."""

import numpy as np

import wgfuse


def forms(case):
    function = wgfuse.fuse(case.program.function, dtype=case.dtype)
    # A `Series` cannot be kept on the device, so each call copies it there.
    arguments = [wgfuse.to_device(it) if type(it) is np.ndarray else it for it in case.arguments()]
    yield "map", lambda: function.map(*arguments)
