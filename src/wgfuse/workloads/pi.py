"""Monte Carlo π, from the fraction of random points in a square that lie in its quarter circle."""

from wgfuse.core.random import Random, Stream
from wgfuse.fusion.fused import fuse
from wgfuse.runtime.selection import DeviceChoice

ROWS, POINTS = 4096, 100_000


@fuse(dtype="float32")
def hits(row: int, rng: Stream, points: int = POINTS) -> int:
    """Draws points in the unit square, and counts those inside the quarter circle.

    Args:
        row: Not used. It gives `map` a batch to run over.
        rng: The row's random stream.
        points: The number of points to draw.
    """
    return sum(rng.random() ** 2 + rng.random() ** 2 < 1 for _ in range(points))


def estimate(
    rows: int = ROWS, points: int = POINTS, seed: int = 0, device: DeviceChoice = None
) -> float:
    """Estimates π, with a standard error of `1.64 / sqrt(rows * points)`.

    Args:
        rows: The number of independent samples, which run in parallel.
        points: The number of points in each sample.
        seed: The random seed.
        device: Where to run, as for `map`.
    """
    return float(4 * hits.map(range(rows), Random(seed), points, device=device).mean() / points)
