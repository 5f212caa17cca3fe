"""Copies on the device of tensors that live elsewhere. Each is made again if its tensor changes.

PyTorch's version counter misses a write through `.data` or NumPy, so it is not used. A parameter's
storage is marked copy-on-write, with no copy: any write clears that mark. A storage that cannot be
marked, such as a mapped file, is compared with the bytes that were uploaded.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from wgfuse.aten.resident import Bytes, Resident, bytes_of, is_wide
from wgfuse.runtime.stream import Stream
from wgfuse.tensors.indices import span_of

LEAST_MARKED = 2**12  # Elements. Fewer are quicker to compare.


class Mirror(NamedTuple):
    resident: Resident
    content: bytes | None  # None if the mark stands guard.

    def holds(self, data: Bytes) -> bool:
        """`startswith` compares with `memcmp`, and takes an array as it is."""
        content = self.content or b""
        return len(content) == len(data) and content.startswith(data.data)


# A parameter's lasts as long as its storage, and serves every graph.
_of_parameters: WeakKeyDictionary[Any, dict[object, Mirror]] = WeakKeyDictionary()


def upload(stream: Stream, tensor: Any) -> Resident:
    """The span of a tensor, from its first element on."""
    tensor = _on_cpu(tensor)
    data = bytes_of(tensor)
    resident = Resident(stream, len(data))
    resident.write(0, data)
    resident.wide = is_wide(tensor)
    return resident


def _on_cpu(tensor: Any) -> Any:
    if tensor.is_cpu:
        return tensor
    span = tensor.as_strided([span_of(tensor.shape, tensor.stride())], [1])
    return span.cpu().as_strided(tensor.shape, tensor.stride())


def mirrored(stream: Stream, tensor: Any, mirrors: dict[object, Mirror], key: object) -> Resident:
    """`mirrors[key]` keeps the last copy of any tensor but a parameter."""
    markable = False
    if isinstance(tensor, torch.nn.Parameter):
        storage = tensor.untyped_storage()
        mirrors = _of_parameters.setdefault(storage, {})
        key = stream, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
        if not torch._C._is_cow_tensor(tensor):
            for stale in [each for each, mirror in mirrors.items() if mirror.content is None]:
                del mirrors[stale]
        # NumPy's arrays, which could write unseen, leave a storage that cannot be resized.
        markable = tensor.is_cpu and storage.resizable() and tensor.numel() >= LEAST_MARKED
    known = mirrors.get(key)
    if known and known.content is None:
        return known.resident
    local = _on_cpu(tensor)
    data = bytes_of(local)
    if not (known and known.holds(data)):
        mirrors.pop(key, None)
        resident = upload(stream, local)
        mirrors[key] = Mirror(resident, None if markable and _mark(tensor) else data.tobytes())
    return mirrors[key].resident


def _mark(tensor: Any) -> bool:
    with suppress(RuntimeError), torch.no_grad():
        torch._lazy_clone(tensor)
    return bool(torch._C._is_cow_tensor(tensor))
