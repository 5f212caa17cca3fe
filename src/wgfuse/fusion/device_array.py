"""`to_device`: an array that stays on a device between calls."""

from __future__ import annotations

import math
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgfuse.core.precision import Precision
from wgfuse.core.program import Words
from wgfuse.core.words import compact_dtype, from_words, stored_dtype, to_words, words_of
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
        self.dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
        self.shape: tuple[int, ...] = array.shape
        self._stored = compact_dtype(array)
        self._home = device
        self._copies: dict[tuple[Device, np.dtype[Any]], Memory] = {}
        self._upload(device, array, self._stored)

    def _upload(self, device: Device, array: NDArray[Any], stored: np.dtype[Any]) -> None:
        words = to_words(array, stored)
        memory = device.allocate(max(len(words), 1))
        # A cached runner may still refer to the memory, but will never use it again.
        weakref.finalize(self, memory.free).atexit = False
        memory.write(0, words)
        self._copies[device, stored] = memory

    def _as_held(self, precision: Precision) -> Resident:
        floats = self.dtype.kind == "f"
        return Resident(self, stored_dtype(self.dtype, precision) if floats else self._stored)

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
        words = self._copies[self._home, self._stored].read(0, self._as_held(None).size)
        return from_words(words, self._stored, self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("An array on a device cannot be viewed without a copy.")
        return np.asarray(self.numpy(), dtype)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickled copy arrives on the default device of whoever loads it."""
        return to_device, (self.numpy(),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"


class Resident(NamedTuple):
    """An array on a device, as a kernel of some precision reads it."""

    array: DeviceArray
    stored: np.dtype[Any]

    @property
    def size(self) -> int:
        """In words."""
        return self.array.size * words_of(self.stored)

    @property
    def home(self) -> Device:
        return self.array._home

    def memory_on(self, device: Device) -> Memory:
        """Used on a second device, or in another precision, it is copied once."""
        if (device, self.stored) not in self.array._copies:
            self.array._upload(device, self.array.numpy(), self.stored)
        return self.array._copies[device, self.stored]

    def words(self) -> Words:
        return to_words(self.array.numpy(), self.stored)


def to_device(array: ArrayLike, device: DeviceChoice = None) -> DeviceArray:
    """Uploads `array` once, so that repeated calls of `map` copy nothing.

    It keeps its dtype. Later changes to `array` are not seen.
    """
    try:
        values = plain_array(array)
        if values.ndim == 0:
            raise TypeError("it has no dimensions. Pass a number straight to `map`.")
        return DeviceArray(values, select(device))
    except TypeError as error:
        raise TypeError(f"This cannot go to a device: {error}") from None
