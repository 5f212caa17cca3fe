"""PyTorch: eager, and with a compiled step in a CUDA graph that holds the whole rollout."""

from math import pi, tau

import torch

from peers.styles import Arrays, WrittenOut

# Inductor writes out any shorter sum, and can then fuse it with what comes before and after.
OPTIONS = {"unroll_reductions_threshold": 17}


class Eager(Arrays):
    block = 10_000

    def __init__(self, device):
        super().__init__(torch)
        self._device = device

    def wrap(self, angle):
        """In the fewest kernels."""
        return (angle + pi) % tau - pi

    def points(self, index, shape):
        return [torch.rand(shape, device=self._device) for _ in range(2)]


class Compiled(Eager):
    def compiled(self, function):
        return torch.compile(function, fullgraph=True, dynamic=False, options=OPTIONS)


class CompiledWrittenOut(Compiled, WrittenOut):
    pass


def _call(case, style, rows_first):
    torch.set_grad_enabled(False)
    device = "cpu" if case.tiny else "cuda"
    function, batch, shared = case.problem()
    batch = [torch.from_numpy(array).to(device).movedim(0, -1) for array in batch]
    batch = batch if rows_first else [tensor.contiguous() for tensor in batch]
    shared, style = [torch.from_numpy(array).to(device) for array in shared], style(device)
    return lambda: function(style, *batch, *shared)


def _queued(call):
    def run(calls):
        for _ in range(calls):
            results = call()
        return results.cpu().movedim(-1, 0).numpy()

    return run


def eager(case, rows_first=False):
    return _queued(_call(case, Eager, rows_first))


def graphed(case, rows_first=False, written_out=False):
    call = _call(case, CompiledWrittenOut if written_out else Compiled, rows_first)
    graph = results = None

    def replay():
        nonlocal graph, results
        if graph is None:
            call()  # Compiles and tunes, which a capture does not allow.
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                results = call()
        graph.replay()
        return results

    return _queued(call if case.tiny else replay)
