"""Islands: populations that evolve apart, and now and then send one another their champions.

A migrant is a guest in one generation. It takes the row of a candidate that has been proposed, and
is scored like any other, so it costs no evaluation, and no score from elsewhere is ever believed.
Guests from another device come the same way, but the host fills their seats.

The functions that take a thread are kernels.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wgfuse.evolve import ranking
from wgfuse.evolve.genes import Gene
from wgfuse.evolve.ranking import Statistic


def has_news(record: Any, interval: int, noisy: bool) -> Any:
    """An old champion stays at home, or it would undo each fresh start of its neighbours."""
    return record[Statistic.COST] < math.inf and (noisy or record[Statistic.STALLED] < interval)


def source_of(island: int, seat: int, islands: int) -> int:
    return (island - 1 - seat) % islands


def migrate(
    thread: int,
    generation: int,
    routes: tuple[int, int],
    noisy: bool,
    champions: Any,
    records: Any,
    guests: Any,
    taken: Any,
) -> None:
    """Fills or clears the seats of all islands. A thread has one gene of one seat."""
    neighbours, interval = routes
    route, column = divmod(thread, champions.shape[1])
    island, seat = divmod(route, neighbours)
    source = source_of(island, seat, len(champions))
    comes = generation > 0 and generation % interval == 0
    comes = comes and has_news(records[source], interval, noisy)
    if comes:
        guests[island, seat, column] = champions[source, column]
    if column == 0:
        taken[island, seat] = int(comes)


def admit(
    thread: int,
    generation: int,
    rows: tuple[int, int],
    box: Any,
    decoding: Any,
    guests: Any,
    taken: Any,
    candidates: Any,
) -> None:
    """Seats count back from the last row. A guest is a point, which here turns into genes."""
    population, stride = rows
    seat, column = divmod(thread, guests.shape[1])
    if taken[seat]:
        gene, value = Gene(*box[column]), guests[seat, column]
        if decoding is not None and decoding[column, 3]:
            value = np.log(value)
        row = generation % 2 * stride + population - 1 - seat
        candidates[row, column] = min(max(value, gene.low), gene.high)


def follow(
    column: int, _: int, leaders: Any, lows: Any, taken: Any, candidates: Any, centre: Any
) -> None:
    """One sample hardly moves a distribution, so it is centred on a guest that beat all others."""
    best, cost, _worst = ranking.best_of(leaders, lows)
    seat = len(candidates) - 1 - best
    if seat < len(taken) and taken[seat] and cost < math.inf:
        centre[column, 0] = candidates[best, column]


def remember(column: int, _: int, costs: Any, taken: Any, points: Any, favourite: Any) -> None:
    """Keeps the room's best guest: in each row a gene and, so that no threads race, its cost."""
    row = len(costs) - len(taken)
    if taken[-1] and costs[row] < favourite[column, 1]:
        favourite[column] = points[row, column], costs[row]


def nominate(column: int, _: int, favourite: Any, finalists: Any) -> None:
    """With noise no champion is kept, and a wide distribution drifts off a narrow optimum."""
    if favourite[column, 1] < math.inf:
        finalists[-1, column] = favourite[column, 0]


def keep_overall(
    column: int,
    generation: int,
    champions: Any,
    order: Any,
    latest: Any,
    record: Any,
    noisy: bool,
    champion: Any,
) -> None:
    """The islands are ranked as the candidates of one are."""
    ranking.keep(column, generation, champions, 0, order, latest, record, noisy, champion)
