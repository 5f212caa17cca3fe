"""The hardware and the versions that a run is recorded with."""

import datetime
import os
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import wgfuse

PACKAGES = "wgpu", "numpy", "llvmlite", "numba"
PEER_PACKAGES = "jax", "torch", "triton", "cupy-cuda12x", "cupy-cuda13x", "evosax"


def describe(device, cpu, tiny):
    processor, cores = platform.processor() or platform.machine(), os.cpu_count()
    with suppress(OSError, TypeError):
        processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
        cores = len(os.sched_getaffinity(0))
    versions = {"Python": platform.python_version(), "wgfuse": wgfuse.__version__}
    for package in PACKAGES if cpu else PACKAGES + PEER_PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    machine = {"device": str(device), "driver": device.driver, "processor": processor}
    run = {"date": str(datetime.date.today()), "cpu": cpu, "tiny": tiny}
    return {**run, **machine, "cores": cores, "versions": versions}
