"""The island model: populations evolve separately, and send one another their incumbents.

Each island has a few slots for migrants. A migrant replaces one of the proposed candidates, and is
scored like any other. So it costs no extra evaluation, and no score from elsewhere is ever trusted.
A kernel fills the slots from the islands of the same device. The host fills them from a room, or
from the other workers of a cluster.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve.kernels import ranking
from wgfuse.evolve.kernels.genes import Gene
from wgfuse.evolve.kernels.ranking import Statistic

ISLAND_STEP = 0x2545F491  # It is odd, so no two islands share a key.


def island_seed(seed: int, island: int) -> int:
    """Until it takes a migrant, an island runs as a search with this seed would."""
    return (seed + (island * ISLAND_STEP << 32)) % 2**64


def island_key(copy: int, first: int, key: Any) -> Any:
    """The same as `island_seed` for the island `first + copy`, on the two words of a key."""
    return key[0], key[1] + np.uint32(first + copy) * np.uint32(ISLAND_STEP)


def sends_migrant(stats: Any, interval: int, noisy: bool) -> Any:
    """Only an incumbent that has improved is sent, or it would undo its neighbours' restarts."""
    return stats[Statistic.COST] < math.inf and (noisy or stats[Statistic.STALLED] < interval)


def source_of(island: int, slot: int, islands: int) -> int:
    """The island whose incumbent comes to that slot."""
    return (island - 1 - slot) % islands


def migrate(
    thread: int,
    generation: int,
    routes: tuple[int, int],
    noisy: bool,
    incumbents: Any,
    stats: Any,
    migrants: Any,
    occupied: Any,
) -> None:
    """Fills or clears the slots of all islands, with a thread for each gene of each slot."""
    neighbours, interval = routes
    route, column = divmod(thread, incumbents.shape[1])
    island, slot = divmod(route, neighbours)
    source = source_of(island, slot, len(incumbents))
    comes = generation > 0 and generation % interval == 0
    comes = comes and sends_migrant(stats[source], interval, noisy)
    if comes:
        migrants[island, slot, column] = incumbents[source, column]
    if column == 0:
        occupied[island, slot] = int(comes)


def insert_migrants(
    thread: int,
    generation: int,
    rows: tuple[int, int],
    box: Any,
    decoding: Any,
    migrants: Any,
    occupied: Any,
    candidates: Any,
) -> None:
    """Encodes each migrant as genes. Slot 0 replaces the last candidate, and so on backwards."""
    population, stride = rows
    slot, column = divmod(thread, migrants.shape[1])
    if occupied[slot]:
        gene, value = Gene(*box[column]), migrants[slot, column]
        if decoding is not None and decoding[column, 3]:
            value = np.log(value)
        row = generation % 2 * stride + population - 1 - slot
        candidates[row, column] = min(max(value, gene.low), gene.high)


def recentre(
    column: int,
    _: int,
    group_rows: Any,
    group_costs: Any,
    occupied: Any,
    candidates: Any,
    centre: Any,
) -> None:
    """Centres a distribution on a migrant that beat all others, as one sample hardly moves it."""
    best, cost, _worst = ranking.best_of(group_rows, group_costs)
    slot = len(candidates) - 1 - best
    if slot < len(occupied) and occupied[slot] and cost < math.inf:
        centre[column, 0] = candidates[best, column]


def keep_best_migrant(
    column: int, _: int, costs: Any, occupied: Any, points: Any, best_migrant: Any
) -> None:
    """Keeps the best migrant from a room. Each gene has a copy of the cost, so no threads race."""
    row = len(costs) - len(occupied)
    if occupied[-1] and costs[row] < best_migrant[column, 1]:
        best_migrant[column] = points[row, column], costs[row]


def shortlist_migrant(column: int, _: int, best_migrant: Any, finalists: Any) -> None:
    """Makes that migrant a finalist.

    It could otherwise be lost: with noise each generation replaces the incumbent, and a wide
    distribution drifts off a narrow optimum.
    """
    if best_migrant[column, 1] < math.inf:
        finalists[-1, column] = best_migrant[column, 0]


def update_overall(
    column: int,
    generation: int,
    incumbents: Any,
    order: Any,
    latest: Any,
    stats: Any,
    noisy: bool,
    incumbent: Any,
) -> None:
    """Updates the overall incumbent, by ranking the islands as an island ranks its candidates."""
    ranking.update_incumbent(
        column, generation, incumbents, 0, order, latest, stats, noisy, incumbent
    )
