"""Tensors whose data is on the device, and copies to and from them.

Such a tensor is an ordinary `torch.Tensor`, with PyTorch's own sizes, strides and views. Its
storage has an address that nothing reads, and carries the `ResidentArray` that has the bytes.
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
from wgfuse.runtime.resident import Bytes, ResidentArray
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.indices import span_of

NAME = "webgpu"
# PyTorch's kernels for the CPU that only set sizes and strides serve any device.
METADATA_ONLY = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_SET = torch.ops.aten.set_.source_Storage_storage_offset

# Libraries tell storages apart by address. These are ones that no process can map.
_addresses = itertools.count()
_FIRST_ADDRESS, _SPACING, _ADDRESSES = 2**62, 2**36, 2**26


def is_resident(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == NAME


def is_marked(tensor: Any) -> bool:
    """Whether it is a view that PyTorch conjugates or negates only when it is read."""
    return bool(tensor.is_conj() or tensor.is_neg())


def resident_of(tensor: Any) -> ResidentArray:
    return tensor.untyped_storage().resident  # type: ignore[no-any-return]


def storage_for(resident: ResidentArray) -> Any:
    address = _FIRST_ADDRESS + next(_addresses) % _ADDRESSES * _SPACING
    storage = torch._C._construct_storage_from_data_pointer(address, _device(), resident.nbytes)
    storage.resident = resident
    # `deepcopy`, `torch.save` and `pickle` call these, and PyTorch's own would read at the address.
    storage.clone = functools.partial(_cloned, resident)
    storage.cpu = functools.partial(_on_cpu, resident)
    storage._write_file = lambda *args: _on_cpu(resident)._write_file(*args)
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
    """On the CPU or the device, as the storage is."""
    if hasattr(storage, "resident"):
        tensor = torch._C._acc.create_empty_tensor((0,), dtype)
    else:
        tensor = torch.empty(0, dtype=dtype, device=storage.device)
    return point(tensor, storage, shape, strides, offset)


def point(
    tensor: Any, storage: Any, shape: Sequence[int], strides: Sequence[int], offset: int
) -> Any:
    return _SET.redispatch(METADATA_ONLY, tensor, storage, offset, shape, strides)


def empty(stream: CommandStream, dtype: Any, shape: Sequence[int], strides: Sequence[int]) -> Any:
    resident = stream.empty(span_of(shape, strides) * dtype.itemsize)
    return tensor_on(storage_for(resident), dtype, shape, strides)


def bytes_of(tensor: Any) -> Bytes:
    """The span of a tensor on the CPU, in place. `numpy()` would leave its mark on the storage."""
    size = span_of(tensor.shape, tensor.stride()) * tensor.itemsize
    if not size:
        return np.empty(0, np.uint8)
    address = torch._C._data_address(tensor) + tensor.storage_offset() * tensor.itemsize
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def is_wide(tensor: Any) -> bool:
    """Of a tensor on the CPU."""
    if tensor.dtype != torch.int64 or not tensor.numel():
        return False
    values = bytes_of(tensor).view(np.int64)
    strides = [8 * each for each in tensor.stride()]
    return leaves_32_bits(np.lib.stride_tricks.as_strided(values, tensor.shape, strides))


def to_cpu(tensor: Any) -> Any:
    """A copy with the same strides."""
    shape, strides, start = tensor.shape, tensor.stride(), tensor.storage_offset() * tensor.itemsize
    data = resident_of(tensor).read(start, start + span_of(shape, strides) * tensor.itemsize)
    return tensor_on(host_storage(data), tensor.dtype, shape, strides)


def overwrite(tensor: Any, source: Any) -> None:
    """Copies from any other device, whatever the types and strides."""
    resident, shape, strides = resident_of(tensor), tensor.shape, tensor.stride()
    alike = (source.dtype, source.shape, source.stride()) == (tensor.dtype, shape, strides)
    if span_of(shape, strides) != tensor.numel():  # What lies between its elements must stay.
        source = to_cpu(tensor).copy_(source)
    elif not alike or is_marked(source) or not source.is_cpu:
        source = torch.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu").copy_(source)
    resident.wide |= is_wide(source)
    resident.write(tensor.storage_offset() * tensor.itemsize, bytes_of(source))


def to_device(stream: CommandStream, source: Any) -> Any:
    strides = torch.empty_like(source, device="meta").stride()
    tensor = empty(stream, source.dtype, source.shape, strides)
    overwrite(tensor, source)
    return tensor
