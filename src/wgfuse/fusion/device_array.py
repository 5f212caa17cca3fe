"""`to_device`: an array that stays on a device between calls."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wgfuse.core.precision import Precision
from wgfuse.core.words import compact_dtype, from_words, stored_dtype, to_words
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.resident import ResidentArray
from wgfuse.runtime.selection import DeviceChoice, select


def plain_array(value: object) -> NDArray[Any]:
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray | np.matrix):
        raise TypeError(
            f"a {type(value).__name__} does not compute as a plain array does. Convert it with "
            "`np.asarray` or `.filled`."
        )
    return np.asarray(value)


class DeviceArray:
    """A read-only snapshot of an array, on a device.

    `to_device` makes one, and so does `map` with `resident=True`.

    `map` takes it wherever it takes a NumPy array, and then has nothing to upload. It has no
    arithmetic or indexing of its own: `numpy()` or `np.asarray` brings it back. Its memory is
    released when it is dropped.

    Attributes:
        dtype: The NumPy dtype of its elements.
        shape: The length of each axis.
    """

    def __init__(
        self,
        resident: ResidentArray,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        stored: np.dtype[Any],
    ) -> None:
        self.dtype: np.dtype[Any] = dtype
        self.shape: tuple[int, ...] = shape
        self._stored = stored
        self._resident = resident
        self._by_dtype = {stored: resident}

    def _stored_for(self, precision: Precision) -> np.dtype[Any]:
        """The dtype in which a kernel of that precision reads it."""
        return stored_dtype(self.dtype, precision) if self.dtype.kind == "f" else self._stored

    def _stored_as(self, stored: np.dtype[Any]) -> ResidentArray:
        if stored is self._stored:
            return self._resident
        if stored not in self._by_dtype:
            self._by_dtype[stored] = ResidentArray.upload(
                self._resident.device, to_words(self.numpy(), stored)
            )
        return self._by_dtype[stored]

    @property
    def device(self) -> DeviceInfo:
        """The device that holds it. A `map` that names no device runs there."""
        return self._resident.device.info

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def numpy(self) -> NDArray[Any]:
        """Downloads it as a new NumPy array, with the same shape, dtype and values."""
        return from_words(self._resident.download(), self._stored, self.dtype).reshape(self.shape)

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
    """Uploads an array once, so that repeated calls of `map` do not copy it again.

    The result is a snapshot: later changes to `array` are not seen. If a call runs on another
    device, or asks for another `dtype`, the data is copied or converted once, and that copy is
    kept too.

    Args:
        array: Floats, integers or booleans, with at least one axis, in any form that `np.asarray`
            takes. The dtype is kept.
        device: Where to put it: `"auto"`, `"gpu"`, `"cpu"`, part of an adapter's name, or an entry
            of `devices()`. The default is the environment variable `WGFUSE_DEVICE`, or else
            `"auto"`.

    Returns:
        A `DeviceArray`, which `map` takes in place of the array.

    Raises:
        TypeError: If `array` has no axes, is a masked array or a matrix, or has a dtype that
            kernels do not take, such as text.
        DeviceError: If there is no such device, or the array does not fit on it.
    """
    try:
        values = plain_array(array)
        if values.ndim == 0:
            raise TypeError("it has no dimensions. Pass a number straight to `map`.")
        stored = compact_dtype(values)
        resident = ResidentArray.upload(select(device), to_words(values, stored))
        return DeviceArray(resident, values.shape, values.dtype.newbyteorder("="), stored)
    except TypeError as error:
        raise TypeError(f"This cannot go to a device: {error}") from None
