"""Copies on the device of tensors that live elsewhere. Each is made again if its tensor changes.

Each call compares a tensor with the bytes that were uploaded. Nothing cheaper sees every write:
PyTorch's version counter misses `.data` and NumPy, and its mark for copy-on-write misses DLPack,
raw pointers and other processes.
"""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from wgfuse.core.words import leaves_32_bits
from wgfuse.pytorch.aten.resident import bytes_of
from wgfuse.runtime.resident import Bytes, ResidentArray
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.indices import span_of


class Mirror(NamedTuple):
    resident: ResidentArray
    content: bytes

    def holds(self, data: Bytes) -> bool:
        """`startswith` compares with `memcmp`, and takes an array as it is."""
        return len(self.content) == len(data) and self.content.startswith(data.data)


# A parameter's lasts as long as its storage, and serves every graph.
_of_parameters: WeakKeyDictionary[Any, dict[object, Mirror]] = WeakKeyDictionary()


def upload(stream: CommandStream, tensor: Any) -> ResidentArray:
    """The span of a tensor, from its first element on."""
    local = _on_cpu(tensor)
    return _uploaded(stream, bytes_of(local), tensor.dtype)


def _uploaded(stream: CommandStream, data: Bytes, dtype: Any) -> ResidentArray:
    resident = stream.empty(len(data))
    resident.write(0, data)
    resident.wide = dtype == torch.int64 and leaves_32_bits(data.view(np.int64))
    return resident


def _on_cpu(tensor: Any) -> Any:
    if tensor.is_cpu:
        return tensor
    span = tensor.as_strided([span_of(tensor.shape, tensor.stride())], [1])
    return span.cpu().as_strided(tensor.shape, tensor.stride())


def mirrored(
    stream: CommandStream, tensor: Any, mirrors: dict[object, Mirror], key: object
) -> ResidentArray:
    """`mirrors[key]` keeps the last copy of any tensor but a parameter."""
    if isinstance(tensor, torch.nn.Parameter):
        mirrors = _of_parameters.setdefault(tensor.untyped_storage(), {})
        key = stream, tensor.storage_offset(), tensor.dtype
    local = _on_cpu(tensor)
    data = bytes_of(local)
    if key not in mirrors or not mirrors[key].holds(data):
        mirrors.pop(key, None)
        # The copy is what goes up, as another thread or process may be writing to the tensor.
        content = data.tobytes()
        resident = _uploaded(stream, np.frombuffer(content, np.uint8), tensor.dtype)
        mirrors[key] = Mirror(resident, content)
    return mirrors[key].resident
