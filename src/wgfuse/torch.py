"""PyTorch models on any GPU. Importing this adds the device "webgpu".

`torch.compile(model, backend="wgfuse")` needs no import.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from wgfuse.core.extras import require

require("torch", "torch", "The PyTorch backend")

from wgfuse.core.errors import UnsupportedOperation  # noqa: E402
from wgfuse.pytorch.aten import fallbacks, streams  # noqa: E402
from wgfuse.pytorch.aten.backend import compile_graph as backend  # noqa: E402
from wgfuse.pytorch.eager import device  # noqa: E402
from wgfuse.pytorch.explaining import Explanation, explain  # noqa: E402
from wgfuse.runtime.selection import DeviceChoice  # noqa: E402

__all__ = ["Explanation", "UnsupportedOperation", "backend", "explain", "set_device", "strict"]


def set_device(choice: DeviceChoice) -> None:
    """Chooses the adapter for new "webgpu" tensors and compiled models, as `device=` does."""
    streams.choose(choice)


@contextmanager
def strict() -> Iterator[None]:
    """Inside, an operation that would be left to the CPU raises `UnsupportedOperation`."""
    token = fallbacks.STRICT.set(True)
    try:
        yield
    finally:
        fallbacks.STRICT.reset(token)


device.register()
