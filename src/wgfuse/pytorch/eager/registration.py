"""Adds the device "webgpu" to PyTorch, through its hook for devices that are written in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from wgfuse.core.errors import warn
from wgfuse.pytorch import internals, resident
from wgfuse.pytorch.aten.decompositions import checks
from wgfuse.pytorch.aten.decompositions.table import decompositions
from wgfuse.pytorch.aten.lowering import LOWERINGS
from wgfuse.pytorch.eager import allocation, operations
from wgfuse.pytorch.eager.device_module import DeviceModule
from wgfuse.pytorch.internals import COMPOSITE_EXPLICIT, COMPOSITE_IMPLICIT
from wgfuse.pytorch.resident import NAME

aten = torch.ops.aten

# The CPU's kernels for these only set sizes and strides, so they serve any device.
_VIEWS = [
    *(aten.as_strided, aten.view, aten._reshape_alias, aten.unfold),
    *(aten.view_as_real, aten.view_as_complex),
]
# PyTorch builds these from `empty`, `copy_` and views, and so keeps their aliasing and placing.
_LEFT_TO_PYTORCH = "empty", "new_empty", "_to_copy", "_unsafe_view", "unsafe_", "lift", "resize"
_PLAIN = torch.Tensor, torch.nn.Parameter
_libraries: list[Any] = []  # A library's kernels last as long as it does.


def _to_copy(tensor: Any, non_blocking: bool = False, **kwargs: Any) -> Any:
    """Drops `non_blocking`, for which PyTorch's own kernel would ask for pinned memory."""
    return internals.call_kernel(COMPOSITE_EXPLICIT, aten._to_copy.default, tensor, **kwargs)


def _pinned(tensor: Any, device: Any = None) -> Any:
    """PyTorch now takes this device for its accelerator, so each `DataLoader` that pins asks it."""
    if device is None or device.type == NAME:
        return tensor.clone()
    return internals.call_kernel(COMPOSITE_EXPLICIT, aten._pin_memory.default, tensor, device)


def _quantile(op: Any, x: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    """Adds a check of `q`, which PyTorch's own kernel makes only on the CPU."""
    return internals.call_kernel(
        COMPOSITE_IMPLICIT, op, x, checks.checked_quantiles(q), *args, **kwargs
    )


def _equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool((a == b).all())


def _signature(op: Any) -> list[tuple[str, str]]:
    return [
        (each.name, str(each.type)) for each in internals.schema_of(op).arguments if not each.is_out
    ]


def _mutating_variants(op: Any, name: str) -> Iterator[Any]:
    """The overloads of that name which write the result of `op` to an argument."""
    packet = getattr(aten, name, None)
    for overload in packet.overloads() if packet else ():
        variant = getattr(packet, overload)
        if (
            internals.schema_of(variant).is_mutable
            and _signature(variant) == _signature(op)
            and _takes_kernel(variant)
        ):
            yield variant


def _takes_kernel(op: Any) -> bool:
    """An operation that PyTorch writes in terms of others, above autograd, is best left so."""
    return internals.is_dispatched(op) and not internals.has_kernel(COMPOSITE_IMPLICIT, op)


def _into(op: Any, functional: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The kernel of an overload that has `out=` arguments."""
    targets = [kwargs.pop(each.name) for each in internals.schema_of(op).arguments if each.is_out]
    results = functional(*args, **kwargs)
    for target, result in zip(targets, results if len(targets) > 1 else [results], strict=True):
        if not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"A result of {result.dtype} cannot be cast to {target.dtype}.")
        target.resize_(result.shape).copy_(result)
    return tuple(targets) if len(targets) > 1 else targets[0]


def _range_into(*args: Any, out: Any) -> Any:
    made = torch.arange(*args, dtype=out.dtype, device=out.device)
    return out.resize_(made.shape).copy_(made)


def _kernels() -> dict[Any, Callable[..., Any]]:
    kernels: dict[Any, Callable[..., Any]] = {}
    for op in [*LOWERINGS, *decompositions()]:
        name = internals.base_name_of(op)
        if op.namespace != "aten" or op.is_view or internals.schema_of(op).is_mutable:
            continue
        if _takes_kernel(op) and not name.startswith(_LEFT_TO_PYTORCH):
            kernels[op] = functools.partial(operations.run, op, op)
            kernels |= {
                it: functools.partial(operations.run, it, op)
                for it in _mutating_variants(op, f"{name}_")
            }
            kernels |= {it: functools.partial(_into, it, op) for it in _mutating_variants(op, name)}
    for packet in _VIEWS:
        kernels[packet.default] = functools.partial(packet.default.redispatch, internals.CPU_KEYS)
    return kernels | {
        aten.empty.memory_format: allocation.empty,
        aten.empty_strided.default: allocation.empty_strided,
        aten.copy_.default: operations.copy,
        aten._to_copy.default: _to_copy,
        aten.resize_.default: allocation.resize,
        aten.set_.source_Storage_storage_offset: allocation.set_storage,
        aten.set_.source_Tensor: allocation.set_tensor,
        aten.view.dtype: allocation.view_as,
        aten._local_scalar_dense.default: lambda tensor: resident.to_cpu(tensor).item(),
        # With this, `TransformerEncoder` keeps its padding, and makes no nested tensor.
        aten._nested_tensor_from_mask_left_aligned.default: lambda *_: False,
        aten.equal.default: _equal,
        aten.arange.start_out: _range_into,
    }


def _printable(tensor: Any) -> Any:
    """Formatting needs float64 and masks, so it is done on the CPU, as for other such devices."""
    return tensor.cpu() if type(tensor) in _PLAIN and resident.is_resident(tensor) else tensor


def register() -> None:
    if taken := internals.added_device():
        warn(
            f'PyTorch has room for one added device, and "{taken}" has it, so there is no '
            f'"{NAME}". `torch.compile(model, backend="wgfuse")` works without.'
        )
        return
    internals.add_device(NAME, DeviceModule())
    named, others = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
    _libraries.extend([named, others])
    # Between the graphs of a compiled function, Dynamo would otherwise trace these too.
    call = torch.compiler.disable(lambda kernel, /, *args, **kwargs: kernel(*args, **kwargs))
    for op, kernel in _kernels().items():
        named.impl(op, functools.partial(call, kernel), "PrivateUse1")
    for op in aten.quantile.default, aten.nanquantile.default:
        for key in "PrivateUse1", "AutogradPrivateUse1":
            named.impl(op, functools.partial(call, _quantile, op), key)
    others.fallback(functools.partial(call, operations.on_cpu), "PrivateUse1")
    named.impl(aten._pin_memory.default, _pinned, "CPU")
    internals.print_tensors_as(_printable)
    # A tensor is saved as if it were on the CPU, so its file opens without wgfuse.
    torch.serialization.register_package(
        0, lambda storage: "cpu" if storage.device.type == NAME else None, allocation.restored
    )
