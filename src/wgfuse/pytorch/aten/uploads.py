"""Uploads the inputs of a graph that are not on the device, and again only if they change.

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
from wgfuse.pytorch.resident import bytes_of
from wgfuse.runtime.resident import Bytes, ResidentArray
from wgfuse.runtime.stream import CommandStream
from wgfuse.tensors.indices import span_of


class CachedUpload(NamedTuple):
    resident: ResidentArray
    content: bytes

    def holds(self, data: Bytes) -> bool:
        """`startswith` compares with `memcmp`, and takes an array as it is."""
        return len(self.content) == len(data) and self.content.startswith(data.data)


# The upload of a parameter lasts as long as its storage, and serves every graph.
_of_parameters: WeakKeyDictionary[Any, dict[object, CachedUpload]] = WeakKeyDictionary()


def upload(stream: CommandStream, tensor: Any) -> ResidentArray:
    """Uploads the bytes that a tensor spans, from its first element on."""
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


def cached_upload(
    stream: CommandStream, tensor: Any, cache: dict[object, CachedUpload], key: object
) -> ResidentArray:
    """As `upload`, but it reuses `cache[key]` if the tensor still holds the same bytes."""
    if isinstance(tensor, torch.nn.Parameter):
        cache = _of_parameters.setdefault(tensor.untyped_storage(), {})
        key = stream, tensor.storage_offset(), tensor.dtype
    local = _on_cpu(tensor)
    data = bytes_of(local)
    if key not in cache or not cache[key].holds(data):
        cache.pop(key, None)
        # The copy is what goes up, as another thread or process may be writing to the tensor.
        content = data.tobytes()
        resident = _uploaded(stream, np.frombuffer(content, np.uint8), tensor.dtype)
        cache[key] = CachedUpload(resident, content)
    return cache[key].resident
