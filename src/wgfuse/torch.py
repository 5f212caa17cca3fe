"""Runs PyTorch models on any GPU, for inference.

Importing this module adds the device `"webgpu"` to PyTorch, whose tensors stay on the GPU between
calls. PyTorch then takes that device for its accelerator, so that `backward()` on CUDA no longer
works in the same process. `torch.compile(model, backend="wgfuse")` needs no import, and adds no
device.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from wgfuse.core.extras import require

require("torch", "torch", "The PyTorch backend")

from wgfuse.core.errors import UnsupportedOperation  # noqa: E402
from wgfuse.pytorch import fallbacks, streams  # noqa: E402
from wgfuse.pytorch.aten.backend import compile_graph as backend  # noqa: E402
from wgfuse.pytorch.eager import registration  # noqa: E402
from wgfuse.pytorch.explaining import Explanation, explain  # noqa: E402
from wgfuse.runtime.selection import DeviceChoice  # noqa: E402

__all__ = ["Explanation", "UnsupportedOperation", "backend", "explain", "set_device", "strict"]


def set_device(choice: DeviceChoice) -> None:
    """Chooses the adapter for new `"webgpu"` tensors, and for compiled models on CPU tensors.

    Tensors that already exist stay where they are, and cannot be mixed with those of another
    adapter.

    Args:
        choice: `"auto"`, `"gpu"`, part of an adapter's name, or an entry of `wgfuse.devices()`.
            `None` restores the default, which is the environment variable `WGFUSE_DEVICE`, or else
            the best adapter.

    Raises:
        DeviceError: If there is no such adapter, or if `choice` names the CPU runner, which cannot
            run tensor kernels.
    """
    streams.choose(choice)


@contextmanager
def strict() -> Iterator[None]:
    """A context in which an operation that has no kernel raises `UnsupportedOperation`.

    Outside it, such an operation runs on the CPU, with a warning. It applies to eager operations
    and compiled models alike, in the thread that enters it.
    """
    token = fallbacks.STRICT.set(True)
    try:
        yield
    finally:
        fallbacks.STRICT.reset(token)


registration.register()
