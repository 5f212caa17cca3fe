"""Finds out whether a driver cuts loops short, as Mesa's lavapipe 22 does after 65,535 passes."""

from __future__ import annotations

from wgfuse.core.status import MAX_FUEL
from wgfuse.runtime.device import Device, probe

PASSES = 2**17
# Up to 16 threads share the limit, and their passes add up where they take different paths. A
# thread also overdraws its fuel, by its short loops and by those that save its arrays.
MARGIN = 32

# `noise` stays odd, but an optimiser that saw that could count the passes without making them.
_SOURCE = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1)
fn main() {
    var passes = 0u;
    for (var noise = words[1]; passes < words[0] && noise != 0; noise *= 3) {
        passes++;
    }
    words[1] = passes;
}
"""


def safe_fuel(device: Device) -> int:
    """The most fuel with which no loop is cut short."""
    _, passes = probe(device, _SOURCE, [PASSES, 1])
    return MAX_FUEL if passes == PASSES else max(passes // MARGIN, 1)
