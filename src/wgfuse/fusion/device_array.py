"""`to_device`: an array that stays on a device between calls."""

from __future__ import annotations

import math
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgfuse.core.words import from_words, to_words
from wgfuse.runtime.device import Device, DeviceInfo, Memory
from wgfuse.runtime.selection import DeviceChoice, select


def plain_array(value: object) -> NDArray[Any]:
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        raise TypeError(
            f"a {type(value).__name__} does not compute as a plain array does. Convert it with "
            "`np.asarray` or `.filled`."
        )
    return np.asarray(value)


class DeviceArray:
    """A read-only snapshot of an array, on a device. `map` takes it in place of the array."""

    def __init__(self, array: NDArray[Any], device: Device) -> None:
        words, self.dtype = to_words(array)
        self.shape: tuple[int, ...] = array.shape
        self._home = device
        self._copies: dict[Device, Memory] = {}
        self._upload(device, words)

    def _upload(self, device: Device, words: NDArray[np.uint32]) -> None:
        memory = device.allocate(max(len(words), 1))
        # A cached runner may still refer to the memory, but will never use it again.
        weakref.finalize(self, memory.free).atexit = False
        memory.write(0, words)
        self._copies[device] = memory

    def _memory_on(self, device: Device) -> Memory:
        """Used on a second device, it is copied there once."""
        if device not in self._copies:
            self._upload(device, self._copies[self._home].read(0, self.size))
        return self._copies[device]

    @property
    def device(self) -> DeviceInfo:
        return self._home.info

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def numpy(self) -> NDArray[Any]:
        """A copy in host memory."""
        words = self._copies[self._home].read(0, self.size)
        return from_words(words, self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("An array on a device cannot be viewed without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled copy arrives on the default device of whoever loads it."""
        return to_device, (self.numpy(),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"


def to_device(array: ArrayLike, device: DeviceChoice = None) -> DeviceArray:
    """Uploads `array` once, so that repeated calls of `map` copy nothing.

    Floats become float32 and integers int32. Later changes to `array` are not seen.
    """
    try:
        values = plain_array(array)
        if values.ndim == 0:
            raise TypeError("it has no dimensions. Pass a number straight to `map`.")
        return DeviceArray(values, select(device))
    except (TypeError, OverflowError) as error:
        raise type(error)(f"This cannot go to a device: {error}") from None
