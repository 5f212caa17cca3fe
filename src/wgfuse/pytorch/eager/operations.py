"""Eager operations on the device. Each is traced to a small graph, and compiled as a model's is."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch

from wgfuse.pytorch import fallbacks, internals, resident, streams
from wgfuse.pytorch.aten.compiled import BackendOptions, CompiledGraph
from wgfuse.pytorch.aten.lowering.table import dtype_of
from wgfuse.pytorch.aten.translation import Untranslatable, name_of
from wgfuse.pytorch.eager.allocation import resize
from wgfuse.pytorch.eager.tracing import trace
from wgfuse.pytorch.internals import pytree
from wgfuse.pytorch.resident import NAME, is_lazy_view, is_resident

aten = torch.ops.aten

MAX_GRAPHS = 4096  # Each is for one operation, with its shapes and its Python numbers.
# These take indices on the CPU, as they do for CUDA.
_INDEXING = {aten.index.Tensor, aten.index_put.default, aten._unsafe_index.Tensor}

_graphs: OrderedDict[object, Callable[[list[Any]], Any] | None] = OrderedDict()
_lock = threading.RLock()
_warned: set[str] = set()


def _described(argument: Any, tensors: list[Any]) -> object:
    if isinstance(argument, torch.Tensor):
        tensors.append(argument)
        return (
            argument.shape,
            argument.stride(),
            argument.dtype,
            argument.device,
            is_lazy_view(argument),
        )
    if isinstance(argument, list | tuple):
        return tuple([_described(each, tensors) for each in argument])
    return type(argument), repr(argument) if isinstance(argument, float | complex) else argument


def run(op: Any, functional: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`op` is `functional`, or else writes the result of that to its first argument."""
    tensors: list[Any] = []
    key = op, _described([*args, *kwargs.values()], tensors), *kwargs, torch.get_default_dtype()
    with _lock:
        if key in _graphs:
            _graphs.move_to_end(key)
        else:
            _graphs[key] = _compile(op, functional, args, kwargs)
            if len(_graphs) > MAX_GRAPHS:
                _graphs.popitem(last=False)
        compiled = _graphs[key]
    try:
        if compiled:
            result = compiled(tensors)
            return result if op is functional else args[0]
    except Untranslatable as refusal:
        return _on_cpu(op, args, kwargs, refusal.reason)
    return _on_cpu(op, args, kwargs)


def _compile(op: Any, functional: Any, args: Any, kwargs: Any) -> Callable[[list[Any]], Any] | None:
    """Returns None if it cannot be traced. If the arguments are wrong, the CPU then says how."""
    _check_devices(functional, args, kwargs)
    if any(
        is_lazy_view(it)
        for it in pytree.tree_leaves((args, kwargs))
        if isinstance(it, torch.Tensor)
    ):
        return None
    try:
        graph, result = trace(op, functional, args, kwargs)
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError):
        return None
    compiled = CompiledGraph(graph, _no_plan, BackendOptions(), _warned, eager=True)
    if op is not functional:
        return compiled
    if (structure := pytree.tree_structure(result)).is_leaf():
        return lambda tensors: compiled(tensors)[0]
    return lambda tensors: pytree.tree_unflatten(compiled(tensors), structure)


def _no_plan(refusal: Untranslatable, _: object) -> None:
    raise refusal


def _check_devices(op: Any, args: Any, kwargs: Any) -> None:
    given = args[:1] + args[2:] if op in _INDEXING else args
    for each in pytree.tree_leaves((given, kwargs)):
        if isinstance(each, torch.Tensor) and not is_resident(each) and each.dim():
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name_of(op)} found "
                f'{NAME}:0 and {each.device}. Move that one with `.to("{NAME}")`.'
            )


def copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    if not is_resident(target):
        return target.copy_(_to_cpu(source))
    if not is_resident(source):
        resident.overwrite(target, _with_flags_of(target, source.to(target.dtype)))
    elif resident.resident_of(source).wide or not all(map(_suits_kernels, (target, source))):
        copy(target, _to_cpu(source))
    else:
        run(aten.copy_.default, aten.copy.default, target, source)
    return target


def _suits_kernels(tensor: Any) -> bool:
    return bool(dtype_of(tensor.dtype).held) and not is_lazy_view(tensor)


def _to_cpu(tensor: Any) -> Any:
    return _with_flags_of(tensor, resident.to_cpu(tensor))


def _with_flags_of(tensor: Any, local: Any) -> Any:
    local = local.conj() if tensor.is_conj() else local
    return internals.negated_view(local) if tensor.is_neg() else local


def on_cpu(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _on_cpu(op, args, kwargs)


def _on_cpu(op: Any, args: Any, kwargs: Any, reason: str = "") -> Any:
    """Copies the arguments to the CPU, and the results back."""
    originals: dict[int, Any] = {}

    def fetched(argument: Any) -> Any:
        if not is_resident(argument):
            return fallbacks.for_cpu(argument)
        local = _to_cpu(argument)
        originals[id(local)] = argument
        return local

    local_args, local_kwargs = pytree.tree_map(fetched, (args, kwargs))
    result = op(*local_args, **local_kwargs)
    fallbacks.report({name_of(op): reason}, _warned)
    named = dict(
        zip((each.name for each in internals.schema_of(op).arguments), local_args, strict=False)
    )
    for each in internals.schema_of(op).arguments:
        if each.alias_info and each.alias_info.is_write:
            for local in pytree.tree_leaves({**named, **local_kwargs}.get(each.name)):
                if id(local) in originals:
                    copy(resize(originals[id(local)], local.shape), local)
    stream = next((resident.resident_of(it).stream for it in originals.values()), None)

    def returned(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        if not isinstance(value, torch.Tensor):
            return value
        return resident.to_device(stream or streams.current(), value)

    return pytree.tree_map(returned, result)
