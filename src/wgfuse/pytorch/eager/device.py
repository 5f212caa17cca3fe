"""Adds the device "webgpu" to PyTorch, through its hook for devices that are written in Python."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from wgfuse.core.errors import warn
from wgfuse.pytorch.aten import checks, resident
from wgfuse.pytorch.aten.decompositions import decompositions
from wgfuse.pytorch.aten.lowering import LOWERINGS
from wgfuse.pytorch.aten.resident import METADATA_ONLY, NAME
from wgfuse.pytorch.eager import operations, storages
from wgfuse.pytorch.eager.module import Module

aten = torch.ops.aten

_VIEWS = [
    *(aten.as_strided, aten.view, aten._reshape_alias, aten.unfold),
    *(aten.view_as_real, aten.view_as_complex),
]
# PyTorch builds these from `empty`, `copy_` and views, and so keeps their aliasing and placing.
_LEFT_TO_PYTORCH = "empty", "new_empty", "_to_copy", "_unsafe_view", "unsafe_", "lift", "resize"
_GENERAL = torch._C.DispatchKey.CompositeExplicitAutograd
_IMPLICIT = torch._C.DispatchKey.CompositeImplicitAutograd
_PLAIN = torch.Tensor, torch.nn.Parameter
_libraries: list[Any] = []  # A library's kernels last as long as it does.


def _to_copy(tensor: Any, non_blocking: bool = False, **kwargs: Any) -> Any:
    """PyTorch's own, which would ask for pinned memory if it were not to block."""
    return aten._to_copy.default._op_dk(_GENERAL, tensor, **kwargs)


def _pinned(tensor: Any, device: Any = None) -> Any:
    """PyTorch now takes this device for its accelerator, so each `DataLoader` that pins asks it."""
    if device is None or device.type == NAME:
        return tensor.clone()
    return aten._pin_memory.default._op_dk(_GENERAL, tensor, device)


def _quantile(op: Any, x: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's own, which checks `q` only on the CPU."""
    return op._op_dk(_IMPLICIT, x, checks.checked_quantiles(q), *args, **kwargs)


def _equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool((a == b).all())


def _signature(op: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in op._schema.arguments if not each.is_out]


def _twins(op: Any, name: str) -> Iterator[Any]:
    """The overloads of that name which write the result of `op` to an argument."""
    packet = getattr(aten, name, None)
    for overload in packet.overloads() if packet else ():
        twin = getattr(packet, overload)
        if twin._schema.is_mutable and _signature(twin) == _signature(op) and _takes_kernel(twin):
            yield twin


def _takes_kernel(op: Any) -> bool:
    """An operation that PyTorch writes in terms of others, above autograd, is best left so."""
    name = op.name()
    known = torch._C._dispatch_has_kernel(name)
    return known and not torch._C._dispatch_has_kernel_for_dispatch_key(name, _IMPLICIT)


def _into(op: Any, functional: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For `out=`."""
    targets = [kwargs.pop(each.name) for each in op._schema.arguments if each.is_out]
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
        name = op._opname
        if op.namespace != "aten" or op.is_view or op._schema.is_mutable:
            continue
        if _takes_kernel(op) and not name.startswith(_LEFT_TO_PYTORCH):
            kernels[op] = functools.partial(operations.run, op, op)
            kernels |= {
                it: functools.partial(operations.run, it, op) for it in _twins(op, f"{name}_")
            }
            kernels |= {it: functools.partial(_into, it, op) for it in _twins(op, name)}
    for packet in _VIEWS:
        kernels[packet.default] = functools.partial(packet.default.redispatch, METADATA_ONLY)
    return kernels | {
        aten.empty.memory_format: storages.empty,
        aten.empty_strided.default: storages.empty_strided,
        aten.copy_.default: operations.copy,
        aten._to_copy.default: _to_copy,
        aten.resize_.default: storages.resize,
        aten.set_.source_Storage_storage_offset: storages.set_storage,
        aten.set_.source_Tensor: storages.set_tensor,
        aten.view.dtype: storages.view_as,
        aten._local_scalar_dense.default: lambda tensor: resident.to_cpu(tensor).item(),
        # So that `TransformerEncoder` keeps its padding, and makes no nested tensor.
        aten._nested_tensor_from_mask_left_aligned.default: lambda *_: False,
        aten.equal.default: _equal,
        aten.arange.start_out: _range_into,
    }


def _print_from_the_cpu() -> None:
    """PyTorch does that for the devices that it knows. Its formatting needs float64 and masks."""
    formatted = torch._tensor_str._tensor_str

    @functools.wraps(formatted)
    def from_the_cpu(tensor: Any, indent: int) -> Any:
        ours = type(tensor) in _PLAIN and resident.is_resident(tensor)
        return formatted(tensor.cpu() if ours else tensor, indent)

    torch._tensor_str._tensor_str = from_the_cpu


def register() -> None:
    if (taken := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        warn(
            f'PyTorch has room for one added device, and "{taken}" has it, so there is no '
            f'"{NAME}". `torch.compile(model, backend="wgfuse")` works without.'
        )
        return
    _setup_privateuseone_for_python_backend(NAME, Module())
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
    _print_from_the_cpu()
    # A saved tensor is one of the CPU, so its file opens without wgfuse.
    torch.serialization.register_package(
        0, lambda storage: "cpu" if storage.device.type == NAME else None, storages.restored
    )
