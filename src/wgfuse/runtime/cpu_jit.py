"""Compiles a kernel, in LLVM's assembly language, to a C function for this processor."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any, NamedTuple

import llvmlite

from wgfuse.core.errors import DeviceError
from wgfuse.runtime import cpu_cache

VERSION: str = llvmlite.__version__
RECIPE = 1  # Part of the cache's key. Add one when a change here would change the machine code.
SPEED_LEVEL = 3

# What kernels call, and what LLVM may call in their place or for want of an instruction.
_MATH = (
    *("atan2", "cos", "exp", "exp2", "fmod", "ldexp", "log", "log10", "log2", "pow", "sin"),
    *("ceil", "floor", "fma", "rint", "sincos", "sqrt", "tanh", "trunc"),
)
C_FUNCTIONS = (
    *(name + suffix for name in _MATH for suffix in ("", "f")),
    *("calloc", "free", "malloc", "memcpy", "memmove", "memset"),
)

_FORK = "wgfuse_fork"
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)

_lock = threading.Lock()


class HostMachine(NamedTuple):
    triple: str
    cpu: str
    features: str

    def machine(self) -> Any:
        """Its code model reaches any address, as the C library may lie far from the kernel."""
        target = _llvm().Target.from_triple(self.triple)
        reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
        return target.create_target_machine(
            self.cpu, self.features, SPEED_LEVEL, reloc, "jitdefault", jit=True
        )


def load(source: str) -> Callable[..., int]:
    """The kernel as a C function, which runs without the interpreter's lock."""
    with _lock:
        try:
            function: Callable[..., int] = _load(source)
            return function
        except (ImportError, OSError, RuntimeError) as error:
            raise DeviceError(f"LLVM could not compile a kernel for the CPU: {error}") from error


def forks(source: str) -> bool:
    """Whether a kernel needs a crew."""
    return f"@{_FORK}(" in source


@functools.lru_cache(maxsize=256)
def _load(source: str) -> Any:
    if forks(source):
        assistant()
    return _link(_compiled(source), host())


@functools.cache
def assistant() -> Any:
    """The function with which a thread helps a crew. To load a kernel that forks makes it."""
    llvm, library = _llvm(), ctypes.CDLL("kernel32" if os.name == "nt" else None)
    give_way = library.SwitchToThread if os.name == "nt" else library.sched_yield
    llvm.add_symbol("wgfuse_yield", ctypes.cast(give_way, ctypes.c_void_p).value)
    source = (resources.files("wgfuse.runtime") / "cpu_crew.ll").read_text()
    assist = _link(_compiled(source), host(), "assist")
    llvm.add_symbol(_FORK, assist.owner.get_function_address(_FORK))
    return assist


@functools.cache
def _llvm() -> Any:
    """Loading LLVM takes a moment, so it waits for the first kernel."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.check_jit_execution()
    # LLVM takes a symbol from any library in the process. On Windows that may be an older C
    # runtime than CPython's, with other results. The stack probes are left to that search.
    library = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    for name in C_FUNCTIONS:
        if function := getattr(library, name, None):
            binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return binding


@functools.cache
def host() -> HostMachine:
    llvm, features = _llvm(), ""
    with suppress(RuntimeError):  # On some systems LLVM knows only the processor's name.
        features = llvm.get_host_cpu_features().flatten()
    return HostMachine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(source: str, target: HostMachine) -> bytes:
    llvm = _llvm()
    # The shared context would keep every kernel's constants for good.
    with (
        llvm.create_context() as context,
        llvm.parse_assembly(source, context) as module,
        target.machine() as machine,
    ):
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(SPEED_LEVEL)
        options.loop_vectorization, options.slp_vectorization = True, False
        with (
            llvm.create_pass_builder(machine, options) as builder,
            builder.getModulePassManager() as passes,
        ):
            passes.run(module, builder)
            # Closing a pass manager frees nothing in llvmlite 0.50, as its bases are out of order.
            if dispose := getattr(type(passes).__bases__[-1], "_dispose", None):
                dispose(passes)
                passes.detach()
        return bytes(machine.emit_object(module))


def _compiled(source: str) -> bytes:
    inputs = repr((RECIPE, VERSION, _llvm().llvm_version_info, *host())) + source
    return cpu_cache.cached(inputs, lambda: object_code(source, host()))


def _link(code: bytes, target: HostMachine, name: str = "kernel") -> Any:
    """Each kernel has an engine of its own, so that its memory is freed along with it."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    function: Any = _SIGNATURE(engine.get_function_address(name))
    function.owner = engine  # The machine code lasts as long as this does.
    return function
