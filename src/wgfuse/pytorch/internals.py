"""Every private name of PyTorch's that wgfuse uses. Check this file against each new version.

No other module may name one, which `tests/pytorch/test_internals.py` checks. ATen's operators, such
as `aten._softmax`, are the exception: they are the keys of the tables that lower them.

What each call of a model needs is a plain alias, which costs nothing. What only the device "webgpu"
needs, and only once, is looked up when it is used, so that `torch.compile` does not depend on it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.utils import counters
from torch._guards import CompileContext
from torch._ops import OpOverload
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.nn import _reduction
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

__all__ = [
    "OpOverload",
    "TorchDispatchMode",
    "aot_autograd",
    "core_aten_decompositions",
    "get_decompositions",
    "pytree",
]

T = TypeVar("T")

# Tensors and storages.

data_address = torch._C._data_address  # Unlike `data_ptr`, it does not end a copy-on-write.
storage_at_address = torch._C._construct_storage_from_data_pointer
empty_device_tensor = torch._C._acc.create_empty_tensor
negated_view = torch._neg_view
assert_async = torch._assert_async


def save_from(storage: Any, on_cpu: Callable[[], Any]) -> None:
    """Has `torch.save` write the storage that `on_cpu` returns, in place of this one."""
    storage._write_file = lambda *args: on_cpu()._write_file(*args)


def promoted_dtype(*operands: Any) -> Any:
    """The dtype to which an elementwise operation brings these tensors and numbers."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
    return elementwise_dtypes(*operands, type_promotion_kind=kind)[1]


def loss_reduction(size_average: Any, reduce: Any, reduction: str) -> int:
    """ATen's code for the reduction that the arguments of a loss function ask for."""
    if size_average is not None or reduce is not None:
        reduction = _reduction.legacy_get_string(size_average, reduce)
    return int(_reduction.get_enum(reduction))


# Operators and the dispatcher.

schema_of = operator.attrgetter("_schema")
base_name_of = operator.attrgetter("_opname")  # It has no namespace and no overload.

CPU_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
COMPOSITE_EXPLICIT = torch._C.DispatchKey.CompositeExplicitAutograd
COMPOSITE_IMPLICIT = torch._C.DispatchKey.CompositeImplicitAutograd


def call_kernel(key: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls the kernel that an operator has under a dispatch key."""
    return op._op_dk(key, *args, **kwargs)


def is_dispatched(op: Any) -> bool:
    """Whether the dispatcher knows it. Some operators exist only in TorchScript."""
    return bool(torch._C._dispatch_has_kernel(op.name()))


def has_kernel(key: Any, op: Any) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


@contextmanager
def fresh_dispatch_modes() -> Iterator[None]:
    """Suspends the active dispatch modes, and lets a new one see operations.

    Dynamo makes a model's constants while it traces, with its own modes on and Python's key off.
    """
    python = torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Python, False)
    with _disable_current_modes(), python:
        yield


# Dynamo and AOTAutograd.

expression_of = operator.attrgetter("node.expr")  # It gives a symbolic number's SymPy expression.


def boxed(callee: T) -> T:
    """Marks a function or a class as taking all its arguments from AOTAutograd in one list."""
    callee._boxed_call = True  # type: ignore[attr-defined]
    return callee


def graph_breaks() -> int:
    """How often Dynamo has had to break a graph in this process."""
    return int(counters["graph_break"].total())


def current_compilation() -> tuple[int, bool] | None:
    """A number for the function that Dynamo is compiling, and whether this is its first time."""
    found = CompileContext.current_compile_id()
    return None if found is None else (found.frame_id, not found.frame_compile_id)


# Adding a device, under the dispatch key PrivateUse1.


def added_device() -> str | None:
    """The name of the one device that can be added to PyTorch, if that has been done."""
    name = torch._C._get_privateuse1_backend_name()
    return None if name == "privateuseone" else str(name)


def add_device(name: str, module: Any) -> None:
    """`module` becomes `torch.<name>`."""
    module._is_in_bad_fork = lambda: False  # `torch.manual_seed` asks each device this.
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(name, module)


def print_tensors_as(convert: Callable[[Any], Any]) -> None:
    """Has PyTorch format the elements of `convert(tensor)` whenever it prints a tensor."""
    usual = torch._tensor_str._tensor_str

    @functools.wraps(usual)
    def converted(tensor: Any, indent: int) -> Any:
        return usual(convert(tensor), indent)

    torch._tensor_str._tensor_str = converted
