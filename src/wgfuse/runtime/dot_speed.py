"""Finds out whether a GPU has an instruction for `dot4I8Packed`. WebGPU does not tell.

With one, that takes about as long as two multiply-adds: 2.1 on an H200. Without, it is written out
as a dozen operations or more. The gap is wide, so noise in the timing should not change the answer.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

from wgfuse.runtime.device import Device, load_probe

SLOW = 4.0  # A dot product that costs so many multiply-adds has no instruction.
SECONDS = 0.004  # Each timing takes at least this, which is long beside the cost of a submit.
PAIRS = 5
PASSES = [2**power for power in range(6, 21)]

# Each pass has 32 operations, in 8 chains that do not wait for one another.
_SOURCE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
fn once(x: vec4u, y: u32) -> vec4u {{
    return {};
}}
@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {{
    let passes = words[0];
    let y = words[1] + thread;
    var left = vec4(0u, 1u, 2u, 3u) + y;
    var right = left + 4;
    for (var i = 0u; i < passes; i++) {{
        left = once(once(once(once(left, y), y), y), y);
        right = once(once(once(once(right, y), y), y), y);
    }}
    words[2 + thread] = dot(left, right);
}}
"""
_FLOATS = "bitcast<vec4u>(fma(bitcast<vec4f>(x), vec4(bitcast<f32>(y)), vec4(1.0)))"
_DOTS = f"x + bitcast<vec4u>(vec4({', '.join(f'dot4I8Packed(x.{it}, y)' for it in 'xyzw')}))"
_HALF = 0x3F000000  # These are the bits of the float 0.5.


def has_fast_dots(device: Device) -> bool:
    return dot_cost(device) < SLOW


def dot_cost(device: Device) -> float:
    """Its cost in multiply-adds. The two are timed in turns, as a GPU's clock rises with work."""
    floats, dots = _timer(device, _FLOATS), _timer(device, _DOTS)
    passes = next((n for n in PASSES if floats(n) > SECONDS and floats(n) > SECONDS), PASSES[-1])
    return statistics.median(dots(passes) / floats(passes) for _ in range(PAIRS))


def _timer(device: Device, operation: str) -> Callable[[int], float]:
    run = load_probe(device, _SOURCE.format(operation), 2 + 256)

    def seconds(passes: int) -> float:
        started = time.perf_counter()
        run([passes, _HALF])
        return time.perf_counter() - started

    return seconds
