"""How a kernel gets into Numba. It is imported only when one is compiled."""

# mypy: allow-untyped-decorators

import hashlib
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_SIGNATURE = types.int64(types.voidptr, types.int64, types.int64)


def c_function(main: Any) -> Any:
    return numba.cfunc(_SIGNATURE, cache=True)(main)


def linked(source: str) -> Any:
    """The function `kernel` of some LLVM assembly, as one that Numba can call."""
    name = "wgfuse_" + hashlib.sha256(source.encode()).hexdigest()  # All share one namespace.

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        module = binding.parse_assembly(source.replace("@kernel(", f"@{name}("))
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        module.verify()
        context.active_code_library.add_llvm_module(module)
        type = ir.FunctionType(ir.IntType(64), [arg.type for arg in args])
        return builder.call(cgutils.get_or_insert_function(builder.module, type, name), args)

    @intrinsic
    def kernel(_: Any, buffers: Any, start: Any, stop: Any) -> Any:
        return _SIGNATURE, generate

    return kernel
