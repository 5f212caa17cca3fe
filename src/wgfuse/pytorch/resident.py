"""Tensors whose data is on the device, and copies to and from them.

Such a tensor is an ordinary `torch.Tensor`, with PyTorch's own sizes, strides and views. Its
storage has an address that nothing reads, and carries the `ResidentArray` that holds the bytes.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from wgfuse.core.words import leaves_32_bits
from wgfuse.pytorch import internals
from wgfuse.runtime.resident import Bytes, ResidentArray
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.indices import span_of

NAME = "webgpu"
_SET = torch.ops.aten.set_.source_Storage_storage_offset

# Libraries tell storages apart by address. These are ones that no process can map.
_addresses = itertools.count()
_FIRST_ADDRESS, _SPACING, _ADDRESSES = 2**62, 2**36, 2**26


def is_resident(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def is_lazy_view(tensor: Any) -> bool:
    """Whether it is a view that PyTorch conjugates or negates only when it is read."""
    return bool(tensor.is_conj() or tensor.is_neg())


def resident_of(tensor: Any) -> ResidentArray:
    return tensor.untyped_storage().resident  # type: ignore[no-any-return]


def storage_for(resident: ResidentArray) -> Any:
    address = _FIRST_ADDRESS + next(_addresses) % _ADDRESSES * _SPACING
    storage = internals.storage_at_address(address, _device(), resident.nbytes)
    storage.resident = resident
    # `deepcopy`, `torch.save` and `pickle` call these, and PyTorch's own would read at the address.
    storage.clone = functools.partial(_cloned, resident)
    storage.cpu = functools.partial(_on_cpu, resident)
    internals.save_from(storage, storage.cpu)
    return storage


@functools.cache
def _device() -> Any:
    return torch.device(NAME, 0)


def _on_cpu(resident: ResidentArray) -> Any:
    return host_storage(resident.read(0, resident.nbytes))


def _cloned(resident: ResidentArray) -> Any:
    return storage_for(resident.copy(resident.nbytes))


def host_storage(data: Bytes) -> Any:
    storage = torch.UntypedStorage(data.nbytes)
    ctypes.memmove(storage.data_ptr(), data.ctypes.data, data.nbytes)
    return storage


def tensor_on(
    storage: Any, dtype: Any, shape: Sequence[int], strides: Sequence[int], offset: int = 0
) -> Any:
    """A view of a storage, which may be on the CPU or on the device."""
    if hasattr(storage, "resident"):
        tensor = internals.empty_device_tensor((0,), dtype)
    else:
        tensor = torch.empty(0, dtype=dtype, device=storage.device)
    return point(tensor, storage, shape, strides, offset)


def point(
    tensor: Any, storage: Any, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Any:
    """Points a tensor at a storage. The CPU's kernel reads no data, so it serves any device."""
    return _SET.redispatch(internals.CPU_KEYS, tensor, storage, offset, shape, strides)


def empty(stream: CommandStream, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> Any:
    resident = stream.empty(span_of(shape, strides) * dtype.itemsize)
    return tensor_on(storage_for(resident), dtype, shape, strides)


def bytes_of(tensor: Any) -> Bytes:
    """A view of the bytes that a CPU tensor spans. `numpy()` would forbid resizing its storage."""
    size = span_of(tensor.shape, tensor.stride()) * tensor.itemsize
    if not size:
        return np.empty(0, np.uint8)
    address = internals.data_address(tensor) + tensor.storage_offset() * tensor.itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def is_wide(tensor: Any) -> bool:
    """Whether a tensor on the CPU holds an int64 that does not fit in 32 bits."""
    if tensor.dtype != torch.int64 or not tensor.numel():
        return False
    values = bytes_of(tensor).view(np.int64)
    strides = [8 * each for each in tensor.stride()]
    return leaves_32_bits(np.lib.stride_tricks.as_strided(values, tensor.shape, strides))


def to_cpu(tensor: Any) -> Any:
    """Copies a resident tensor to the CPU, with the same strides."""
    shape, strides, start = tensor.shape, tensor.stride(), tensor.storage_offset() * tensor.itemsize
    data = resident_of(tensor).read(start, start + span_of(shape, strides) * tensor.itemsize)
    return tensor_on(host_storage(data), tensor.dtype, shape, strides)


def overwrite(tensor: Any, source: Any) -> None:
    """Fills a resident tensor from one on any other device, whatever their types and strides."""
    resident, shape, strides = resident_of(tensor), tensor.shape, tensor.stride()
    alike = (source.dtype, source.shape, source.stride()) == (tensor.dtype, shape, strides)
    if span_of(shape, strides) != tensor.numel():  # What lies between its elements must stay.
        source = to_cpu(tensor).copy_(source)
    elif not alike or is_lazy_view(source) or not source.is_cpu:
        source = torch.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu").copy_(source)
    resident.wide |= is_wide(source)
    resident.write(tensor.storage_offset() * tensor.itemsize, bytes_of(source))


def to_device(stream: CommandStream, source: Any) -> Any:
    strides = torch.empty_like(source, device="meta").stride()
    tensor = empty(stream, source.dtype, source.shape, strides)
    overwrite(tensor, source)
    return tensor
