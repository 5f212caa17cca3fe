"""Recognises a call that is like an earlier one, and goes straight to the same `PreparedCall`.

To describe the arguments and find their kernel takes as long as a small kernel does to run. Both
depend only on the kinds of the arguments, and the usual kinds can be told quickly. A call with any
other, or one that needs another kernel after all, is left to `MapCall`.

Like the cache of kernels, this holds none of the user's objects. It knows classes and functions by
their `id`, and a kernel's guards fail once one of those has been dropped.
"""

from __future__ import annotations

import functools
import struct
import weakref
from array import array
from collections.abc import Collection, Hashable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from wgfuse.compiler.frontend.values import same
from wgfuse.compiler.pipeline import Compilation, magnitude_of
from wgfuse.core.random import Random
from wgfuse.core.words import leaves_32_bits, struct_code, to_words
from wgfuse.fusion.arguments import INT32, INT64, LONG_LIST, Arguments, items_of
from wgfuse.fusion.cache import identity_of
from wgfuse.fusion.device_array import DeviceArray
from wgfuse.fusion.mapping import Axes, Function, MapCall, PreparedCall, is_final
from wgfuse.fusion.unpacking import assembled
from wgfuse.runtime.device import Device
from wgfuse.runtime.float64_speed import for_float64
from wgfuse.runtime.runner import Fault
from wgfuse.runtime.selection import DeviceChoice, select

MAX_SHORTCUTS = 64
MAX_OBJECTS = 32  # Of one call: its arrays, its containers and its `Random`s.
MAX_ELEMENTS = 2**16  # A larger NumPy array takes much longer to upload than to describe.

_ONE_SIZE = frozenset([float, bool, np.float64, np.float32, np.int32, np.uint32])
_CONTAINERS = tuple, list, dict, SimpleNamespace
_MISSED: Any = object()

_shortcuts: dict[Hashable, _Shortcut] = {}  # The oldest first.


class _Flattened:
    """The numbers and the arrays in some arguments, in order, and the kind of everything.

    Arguments whose `kinds` are equal must get equal descriptions from `Arguments`.
    """

    __slots__ = "arrays", "device", "kinds", "numbers", "objects"

    def __init__(self, *kinds: Hashable) -> None:
        self.kinds = [*kinds]
        self.numbers: list[Any] = []
        self.arrays: list[Any] = []
        self.objects: dict[int, int] = {}  # Each gets a serial number, by its `id`.
        self.device: Device | None = None  # That of the first `DeviceArray`.

    def add(self, values: Collection[Any]) -> bool:
        """Whether it knows the kind of each."""
        objects = self.objects
        kind: Any
        for value in values:
            cls = type(value)
            if cls is DeviceArray:
                serial = objects.setdefault(id(value), len(objects))
                kind = cls, value.dtype, value.shape, value._stored, serial
                self.arrays.append(value)
                self.device = self.device or value._resident.device
            elif cls in _ONE_SIZE:
                kind = cls
                self.numbers.append(value)
            elif (cls is int and value in INT64) or cls is np.int64:
                kind = cls, int(value) in INT32
                self.numbers.append(value)
            elif cls is np.ndarray and value.size <= MAX_ELEMENTS:
                serial = objects.setdefault(id(value), len(objects))
                wide = value.dtype.kind == "i" and value.itemsize == 8 and leaves_32_bits(value)
                kind = cls, value.dtype, value.shape, wide, serial
                self.arrays.append(value)
            elif cls is range and value.start in INT32 and value.stop in INT32:
                kind = cls, len(value), value.step
                self.numbers += value.start, value.step
            elif value is None or cls is str:
                kind = value
            elif cls is FunctionType:
                kind = cls, id(value)
            elif id(value) in objects or len(objects) >= MAX_OBJECTS:
                return False
            elif cls is Random:
                objects[id(value)], kind = len(objects), cls
                self.numbers += value.key
            elif isinstance(value, _CONTAINERS) or hasattr(cls, "__dataclass_fields__"):
                objects[id(value)] = len(objects)
                if isinstance(value, (tuple, list, dict)) and len(value) > LONG_LIST:
                    return False
                members = dict(items_of(value) or ())
                self.kinds.append((id(cls), *members))
                if not self.add(members.values()):
                    return False
                continue
            else:
                return False
            self.kinds.append(kind)
        return True

    def agrees_with(self, arguments: Arguments) -> bool:
        """Whether that took the same objects apart, into the same numbers and arrays."""
        numbers = list(map(arguments.value_of, arguments.numbers))
        taken = {*map(id, arguments.objects()), *map(id, arguments.arrays)}
        return (
            taken == self.objects.keys()
            and set(map(id, arguments.arrays)) == set(map(id, self.arrays))
            and len(numbers) == len(self.numbers)
            and all(map(same, numbers, self.numbers))
        )


class _Shortcut:
    """Where the numbers and the arrays of a call went, and what then ran."""

    def __init__(
        self,
        key: Hashable,
        flat: _Flattened,
        call: MapCall,
        compiled: Compilation,
        prepared: PreparedCall,
    ) -> None:
        arguments, layout, end = call.arguments, "<", 0
        for word in arguments.numbers:
            layout += f"{4 * word.index - end}x{struct_code(word.stored)}"
            end = struct.calcsize(layout)
        self._pack = struct.Struct(f"{layout}{4 * len(arguments.words) - end}x").pack
        self._lengths = [(index, arguments.words[index]) for index in arguments.lengths]
        places = {id(each): place for place, each in enumerate(flat.arrays)}
        self._arrays = [
            (places[id(each)], attachment.stored)
            for each, attachment in zip(arguments.arrays, arguments.attachments, strict=True)
        ]
        self._baked = [
            (place, compiled.specialised[word])
            for place, word in enumerate(arguments.numbers)
            if word in compiled.specialised
        ]
        self._sized = [
            (place, compiled.magnitudes[word])
            for place, word in enumerate(arguments.numbers)
            if word in compiled.magnitudes
        ]
        forget = functools.partial(_shortcuts.pop, key)  # Its default will be the dead reference.
        self._compiled, self._prepared = weakref.ref(compiled, forget), weakref.ref(prepared)
        self._rows = range(call.rows)

    def run(
        self, flat: _Flattened, function: Function, choice: DeviceChoice, resident: bool
    ) -> Any:
        compiled, prepared, numbers = self._compiled(), self._prepared(), flat.numbers
        if compiled is None or prepared is None or not compiled.guards.hold():
            return _MISSED
        for place, value in self._baked:
            if not same(numbers[place], value):
                return _MISSED
        for place, magnitude in self._sized:
            if magnitude_of(numbers[place]) != magnitude:
                return _MISSED
        if compiled.float64 and not flat.device:
            device, advise = prepared.runner.device, function.precision is None
            work = len(self._rows), compiled.fuel, compiled.lanes
            if for_float64(choice, device, *work, advise) is not device:
                return _MISSED
        try:
            words = array("I", self._pack(*numbers))
        except OverflowError:  # A number is too large for float32.
            return _MISSED
        for index, length in self._lengths:
            words[index] = length
        sources = []
        for place, stored in self._arrays:
            given = flat.arrays[place]
            on_device = type(given) is DeviceArray
            sources.append(given._stored_as(stored) if on_device else to_words(given, stored))
        if (taken := PreparedCall.take(prepared.key)) is None:
            return _MISSED
        try:
            arrays, _ = taken.run(words, sources, self._rows, resident)
        except Fault as fault:
            if is_final(fault.site):
                raise fault.site.error(f"row {fault.thread}") from None
            return _MISSED
        return assembled(compiled.outputs, arrays)


def run(
    function: Function,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    in_axes: Axes,
    choice: DeviceChoice,
    resident: bool = False,
) -> Any:
    """Gives what `MapCall.run` would."""
    plain, _, fast_math, precision = function
    axes = None if in_axes is None else repr(in_axes)  # `False` must not pass for 0.
    flat = _Flattened(identity_of(plain), fast_math, precision, axes, len(args), *kwargs)
    if not flat.add((*args, *kwargs.values()) if kwargs else args):
        return MapCall(function, args, kwargs, in_axes, resident=resident).run(choice)
    device = flat.device if flat.device and choice is None else select(choice)
    key = id(device), *flat.kinds
    if shortcut := _shortcuts.get(key):
        if (results := shortcut.run(flat, function, choice, resident)) is not _MISSED:
            return results
        _shortcuts.pop(key, None)
    call = MapCall(function, args, kwargs, in_axes, resident=resident)
    results = call.run(choice)
    if call.repeatable and flat.agrees_with(call.arguments):
        compiled, prepared = call.repeatable
        if prepared.runner.device is device:
            _shortcuts[key] = _Shortcut(key, flat, call, compiled, prepared)
            for old in list(_shortcuts)[:-MAX_SHORTCUTS]:
                _shortcuts.pop(old, None)
    return results
