"""The operations that make a resident tensor, or point it at other memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from wgfuse.core.errors import DeviceError
from wgfuse.pytorch import resident, streams
from wgfuse.pytorch.resident import NAME
from wgfuse.tensors.indices import span_of


def empty_strided(
    size: Sequence[int], stride: Sequence[int], dtype: Any = None, device: Any = None, **_: object
) -> Any:
    if device is not None and device.index:
        raise DeviceError(
            f'There is no "{device}". Use "{NAME}", and choose its adapter with '
            "`wgfuse.torch.set_device`."
        )
    torch.empty_strided(size, stride, device="meta")  # It refuses what is negative.
    return resident.empty(streams.current(), dtype or torch.get_default_dtype(), size, stride)


def empty(size: Sequence[int], memory_format: Any = None, **kwargs: Any) -> Any:
    stride = torch.empty(size, device="meta", memory_format=memory_format).stride()
    return empty_strided(size, stride, **kwargs)


def set_storage(tensor: Any, storage: Any, offset: int, size: Any, stride: Any = ()) -> Any:
    stride = stride or torch.empty(size, device="meta").stride()
    return resident.point(tensor, storage, size, stride, offset)


def set_tensor(tensor: Any, source: Any) -> Any:
    layout = source.storage_offset(), source.shape, source.stride()
    return set_storage(tensor, source.untyped_storage(), *layout)


def restored(storage: Any, location: str) -> Any:
    """Moves a storage to the device for `torch.load`, if that is where it is wanted."""
    if not location.startswith(NAME):
        return None
    whole = resident.tensor_on(storage, torch.uint8, [storage.nbytes()], [1])
    moved = resident.to_device(streams.current(), whole).untyped_storage()
    moved.resident.wide = True
    return moved


def resize(tensor: Any, shape: Sequence[int], memory_format: Any = None) -> Any:
    """A storage cannot grow, so a tensor that outgrows its own gets another on the same data."""
    if tuple(shape) == tensor.shape and memory_format is None:
        return tensor
    strides = torch.empty(shape, device="meta", memory_format=memory_format).stride()
    storage, offset = tensor.untyped_storage(), tensor.storage_offset()
    needed = (offset + span_of(shape, strides)) * tensor.itemsize
    if needed > storage.nbytes():
        if needed > storage.resident.nbytes:
            storage.resident.grow(needed)
        storage = resident.storage_for(storage.resident)
    return resident.point(tensor, storage, shape, strides, offset)


def view_as(tensor: Any, dtype: Any) -> Any:
    storage = tensor.untyped_storage()
    storage.resident.wide |= dtype != tensor.dtype
    whole = torch.empty(storage.nbytes() // tensor.itemsize, dtype=tensor.dtype, device="meta")
    like = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset()).view(dtype)
    return resident.tensor_on(storage, dtype, like.shape, like.stride(), like.storage_offset())
