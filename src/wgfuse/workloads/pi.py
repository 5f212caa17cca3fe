"""Monte Carlo π: the share of random points in a square that fall inside its quarter circle."""

from wgfuse.core.random import Random, Stream
from wgfuse.fusion.fused import fuse
from wgfuse.runtime.selection import DeviceChoice

ROWS, POINTS = 4096, 100_000


@fuse(dtype="float32")
def hits(row: int, rng: Stream, points: int = POINTS) -> int:
    return sum(rng.random() ** 2 + rng.random() ** 2 < 1 for _ in range(points))


def estimate(
    rows: int = ROWS, points: int = POINTS, seed: int = 0, device: DeviceChoice = None
) -> float:
    """Its standard error is 1.64 over the square root of `rows * points`."""
    return float(4 * hits.map(range(rows), Random(seed), points, device=device).mean() / points)
