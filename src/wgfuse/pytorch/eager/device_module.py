"""`torch.webgpu`, with what PyTorch and its users ask of `torch.cuda`."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from wgfuse.pytorch import streams
from wgfuse.runtime import selection


class DeviceModule:
    def is_available(self) -> bool:
        return bool(selection.adapters())

    def is_initialized(self) -> bool:
        return True

    def device_count(self) -> int:
        return int(self.is_available())

    def current_device(self) -> int:
        return 0

    def device(self, _: object) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def synchronize(self, device: object = None) -> None:
        streams.current().wait()

    def empty_cache(self) -> None:
        """Frees the buffers that are kept for reuse."""
        with (stream := streams.current()).lock:
            stream.device.pool.empty()

    def memory_allocated(self, device: object = None) -> int:
        with (stream := streams.current()).lock:
            return 4 * stream.device.pool.words[0]

    def memory_reserved(self, device: object = None) -> int:
        with (stream := streams.current()).lock:
            return 4 * sum(stream.device.pool.words)

    def get_amp_supported_dtype(self) -> list[Any]:
        return []

    # Random numbers are drawn on the CPU, so there is no state of its own.
    def manual_seed_all(self, seed: int) -> None:
        pass

    def get_rng_state(self, device: object = None) -> Any:
        return torch.get_rng_state()

    def set_rng_state(self, state: Any, device: object = None) -> None:
        torch.set_rng_state(state)
