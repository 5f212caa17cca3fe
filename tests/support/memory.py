"""Keeps a test process from growing by ten gigabytes in the course of a thorough run.

Garbage collections are rare here, and a model that has died in a cycle is large. Each of the many
devices also caches pipelines, for which a software driver holds several megabytes apiece.
"""

import ctypes
import gc
import platform

import psutil

from wgfuse.fusion import cache, mapping
from wgfuse.runtime.gpu import GpuDevice

GROWTH = 2**30  # Bytes.

_least = 0  # The process's size, at its lowest since memory was last freed.


def free_if_grown():
    global _least
    size = psutil.Process().memory_info().rss
    _least = min(_least or size, size)
    if size > _least + GROWTH:
        _free()
        _least = 0


def _free():
    cache.clear()
    mapping._idle.clear()
    gc.collect()
    for device in [each for each in gc.get_objects() if issubclass(type(each), GpuDevice)]:
        if device.usable and not device.stalled:
            with device.lock:
                device.pipeline.cache_clear()
                device.pool.empty()
                device.native.queue.submit([])  # Lavapipe destroys pipelines only at a submit.
    if platform.libc_ver()[0] == "glibc":  # Each of a driver's threads has a heap of its own.
        ctypes.CDLL(None).malloc_trim(0)
