"""wgfuse: fuse an ordinary Python loop into one WebGPU kernel that runs on any GPU."""

from importlib import import_module
from types import ModuleType

from wgfuse.core.errors import (
    CheckpointError,
    CompileError,
    DeviceError,
    PerformanceWarning,
    WgfuseError,
    WgfuseWarning,
)
from wgfuse.core.program import Program
from wgfuse.core.random import Random, Stream
from wgfuse.core.tally import Tally
from wgfuse.evolve.optimise import maximize, minimize
from wgfuse.evolve.result import Result
from wgfuse.evolve.trace import Trace
from wgfuse.fusion.agreement import Agreement
from wgfuse.fusion.device_array import DeviceArray, to_device
from wgfuse.fusion.fused import Fused, fuse
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.selection import devices
from wgfuse.web.export import export
from wgfuse.web.model_export import export_model
from wgfuse.web.pages import export_runner

__version__ = "0.1.0"

__all__ = [
    "Agreement",
    "CheckpointError",
    "CompileError",
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "Fused",
    "PerformanceWarning",
    "Program",
    "Random",
    "Result",
    "Stream",
    "Tally",
    "Trace",
    "WgfuseError",
    "WgfuseWarning",
    "devices",
    "export",
    "export_model",
    "export_runner",
    "fuse",
    "maximize",
    "minimize",
    "to_device",
]


def __getattr__(name: str) -> ModuleType:
    """These parts are loaded when they are first used."""
    if name not in ("cluster", "llm", "torch", "workloads"):
        raise AttributeError(f"module 'wgfuse' has no attribute {name!r}")
    return import_module(f"wgfuse.{name}")
