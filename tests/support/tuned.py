"""Devices that compile every kernel one way, whatever they would have chosen."""

import functools
import math
from contextlib import contextmanager

import pytest

import wgfuse
from support.swiftshader import quickest_adapter
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes import manager
from wgfuse.compiler.passes.teams import (
    costs,
    homes,
    jamming,
    plans,
    regions,
    separation,
    splitting,
    staging,
    strips,
    subgroup_plans,
    sweeps,
    variants,
)
from wgfuse.compiler.passes.teams.restructuring import loops, searches
from wgfuse.compiler.targets import GpuTarget, target_of
from wgfuse.core.tuning import Tuning
from wgfuse.fusion import cache
from wgfuse.runtime import cpu, gpu, selection
from wgfuse.runtime.verdicts import Verdict

ONE_THREAD = GpuTarget(Tuning(workgroups=()))  # For any GPU, with a thread to each row.
H100 = Tuning(
    (1, 2, 4, 8, 16, 32),
    (32, 64, 128, 256, 512, 1024),
    workgroup_words=12288,
    groups=tuple(2**power for power in range(11)),
    threads=2**18,
    int64=True,
    float64=True,
    hardware=True,
)

# With these settings of the planners, nearly every loop that can be divided is, however short.
_FREE = costs.Price(0, 0)
EAGER_SUBGROUPS = {subgroup_plans: {"SHUFFLE": 0, "EXCHANGE": 0}}
EAGER_WORKGROUPS = {
    plans: {"MARGIN": math.inf, "FEWEST_PASSES": 2},
    homes: {"MAX_REPLICATED": 4, "ROOMY": 8},
    jamming: {"NARROWEST": 2, "FEWEST_PASSES": 2},
    separation: {"FEWEST_PASSES": 2},
    loops: {"FEWEST_PASSES": 2},
    searches: {"FIRST_ROUND": 4},
    splitting: {"FEWEST_SUMS": 2, "FEWEST_TERMS": 1, "FEWEST_PARTS": 2, "MOST_PARTS": 4},
    staging: {"SMALLEST": 4, "ELEMENTS": range(2**20)},
    sweeps: {"COSTLY_TERM": 3},
    variants: {"MARGIN": 1.0},
    strips: {"NARROWEST": 4},
    regions: {"FEW_SCANNED": 3, "SCANNED_IN_TURN": 3, "MAX_REPLICATED": 4},
    costs: {"WARP": 1, "DISPATCH_CYCLES": 0, "WORKGROUP_CYCLES": 0, "MAX_REPLICATED": 4}
    | dict.fromkeys(["BARRIER", "REDUCTION", "SCAN", "START"], _FREE),
}


@contextmanager
def planning(settings):
    with pytest.MonkeyPatch.context() as patch:
        for module, values in settings.items():
            for name, value in values.items():
                patch.setattr(module, name, value)
        cache.clear()
        yield
    cache.clear()


def has_loop(name, function, *args, target=None):
    """Whether any pass makes a loop whose counter has that name. The default is for an H100."""
    found = []

    def observe(kernel, step):
        loops = (each for each in ir.walk(kernel.body) if isinstance(each, ir.For))
        found.append(any(loop.index.name == name for loop in loops))

    cache.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manager, "OBSERVERS", [*manager.OBSERVERS, observe])
        wgfuse.fuse(function)._call(args, {}, None).compile(target or GpuTarget(H100))
    return any(found)


def _with(device, tuning):
    device.tuning = lambda rows: tuning
    return device


def _adapter(quickest=False):
    """The best one, or the one that compiles fastest, as swiftshader.py explains."""
    return quickest_adapter() if quickest else next(iter(selection.adapters().items()))


def _retuned(**changes):
    """The best adapter, with all its features, and its own tuning but for these changes."""
    device = gpu.GpuDevice(*_adapter())
    return _with(device, device.tuning(2**20)._replace(**changes))


@functools.cache
def in_teams(*lanes, quickest=False):
    """Tuned as NVIDIA's. Lavapipe's subgroups have room for 8 lanes, and SwiftShader's for 4."""
    device = gpu.GpuDevice(*_adapter(quickest), verdict=Verdict())
    changes = {"lanes": lanes, "spare_lanes": 10, "hardware": True, "software": False}
    return _with(device, device.tuning(1)._replace(**changes, workgroups=(), nvidia=True))


@functools.cache
def in_workgroups(size, groups=1, subgroup=1, words=4096):
    """Each row gets so many workgroups, which have so many `words` of memory for its arrays."""
    assert size >= 8, "A workgroup's record takes a word of scratch from each of 7 lanes."
    team = {"lanes": (subgroup,), "workgroups": (size,), "groups": (groups,)}
    return _retuned(**team, workgroup_words=words, spare_bindings=2)


@functools.cache
def in_hardware_tuning():
    """The best adapter, with its own 64-bit numbers, tuned as a real GPU of no known make."""
    return _retuned(lanes=(1,), workgroups=(), hardware=True, software=False, spare_bindings=2)


@functools.cache
def in_groups_of(width):
    return _with(cpu.CpuDevice(), Tuning(widths=(width,)))


@functools.cache
def with_int64_only():
    """As Metal and Direct3D are: it has 64-bit integers, but has to emulate float64."""
    return _retuned(float64=False)


def on_one_thread(function, *args, dtype=None):
    return wgfuse.fuse(function, dtype=dtype)._call(args, {}, None).compile(ONE_THREAD)


def compiled_for(device, function, *args):
    return function._call(args, {}, None).compile(target_of(device, 1))


@functools.cache
def at_default_limits(hardware=None, quickest=False):
    """With no optional feature. `hardware` has it tuned as a real GPU, or as software."""
    device = gpu.GpuDevice(*_adapter(quickest), gpu.DEFAULT_LIMITS)
    return device if hardware is None else _with(device, Tuning(workgroups=(), hardware=hardware))
