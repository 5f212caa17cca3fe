"""Lists that are long, or whose length depends on the data, and queues."""

import bisect
import heapq
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from support.programs.cases import FLOATS, INTS, SERIES, VECTORS, case

LONG = np.sin(np.arange(600) * 0.37) * 3 + np.arange(600) / 100
DOSES = [(3 * i, 0.5 + i % 4) for i in range(300)]
TABLE = [[0.5, 0.25, 0.25], [0.125, 0.75, 0.125], [0.0, 0.5, 0.5]]


class Trade(NamedTuple):
    day: int
    side: str
    price: float


@dataclass
class Order:
    due: int
    amount: float


@case(FLOATS, LONG)
def history_has_the_length_of_its_loop(x, data):
    levels, signs = [x], []
    for value in data:
        levels.append(0.9 * levels[-1] + 0.1 * value)
        if value > x:
            signs.append(1)
        else:
            signs.append(-1)
    return np.array(levels), signs, np.array(levels[1:]) - data, len(signs)


@case(FLOATS, LONG)
def appended_on_a_condition(x, data):
    peaks = []
    for t in range(1, len(data) - 1):
        if data[t - 1] < data[t] > data[t + 1] and data[t] > x:
            peaks.append(t)
    gaps = [b - a for a, b in zip(peaks, peaks[1:], strict=False)]
    mean = np.mean(gaps) if gaps else -1.0
    return len(peaks), mean, max(peaks, default=-1), sum(peaks[-3:]), 21 in peaks


@case(INTS)
def appended_until_a_loop_ends(n):
    path, value = [], abs(n) * 7 + 1
    while value != 1:
        path.append(value)
        value = value // 2 if value % 2 == 0 else 3 * value + 1
    return len(path), sum(path), sum(path[::2]), sum(i * x for i, x in enumerate(path[::-3]))


@case([1, 2, 5, 30, 700], LONG)
def windows_of_a_length_that_differs_by_row(n, data):
    window, recent, total = [], deque(maxlen=n), 0.0
    for value in data:
        window.append(value)
        if len(window) > n:
            window.pop(0)
        recent.append(value)
        total += sum(window) / len(window) + 2 * max(recent) - recent[0] + window[-1] / 4
    return total / 600, len(recent), np.std(recent), np.median(window)


@case([1, 3, 20], LONG)
def delay_lines(n, data):
    short, long, by_row = [0.0] * 3, deque([0.0] * 50, maxlen=50), [0] * n
    total = 0.0
    for value in data:
        total += short.pop(0) + 2 * long[0] + 3 * by_row.pop(0) + long[n]
        short.append(value)
        long.append(value)
        by_row.append(value)
    return total / 600, short, np.array(long)


@case(INTS)
def both_ends_of_a_deque(n):
    line = deque(range(5), maxlen=7)
    for i in range(20):
        if (i + n) % 3 == 0:
            line.appendleft(i)
        elif (i + n) % 3 == 1:
            line.extend([i, -i])
        else:
            line[1] = line.pop() + line.popleft()
        line.rotate(n)
    return sum(i * x for i, x in enumerate(line)), sum(reversed(line)), line.count(3), bool(line)


@case(FLOATS, LONG)
def items_that_are_structures(x, data):
    trades, orders, states, notes = [], [], [], []
    state = np.zeros(2)
    for day, price in enumerate(data):
        if price > x + 3 or price < x - 3:
            trades.append(Trade(day, "sell" if price > x else "buy", price))
        orders = [order for order in orders if order.due > day]
        if day % 7 == 0:
            orders.append(Order(day + 20, price))
        state += [price, x]
        states.append(state.copy())
        notes.append({"day": day, "gap": None if price < 0 else price - x})
    flow = sum(t.price if t.side == "sell" else -t.price for t in trades)
    gaps = [note["gap"] for note in notes if note["gap"] is not None]
    return flow / 600, sum(o.amount for o in orders), np.array(states)[::100] / 600, max(gaps)


@case([0, 1, 2], [0, 1, 1, 2, 0] * 8)
def lists_of_lists(start, seen):
    paths = [[0] * 3 for _ in range(len(seen))]
    small = [[0.0] * 3 for _ in range(3)]
    paths[0][start] = 1
    for t in range(1, len(seen)):
        small[seen[t - 1]][seen[t]] += 1
        row = paths[t]
        for j in range(3):
            row[j] = sum(paths[t - 1][i] * TABLE[i][j] for i in range(3))
    return paths, small, paths[-1][1:]


@case(FLOATS)
def a_list_that_is_rebuilt_shorter(x):
    values = [max(x + 0.1 * j - 10, 0.0) for j in range(200)]
    for _ in range(199):
        values = [0.5 * (a + b) for a, b in zip(values[:-1], values[1:], strict=True)]
    old, new = [x] * 30, [0.0] * 30
    for _ in range(25):
        for i in range(1, 29):
            new[i] = 0.5 * (old[i - 1] + old[i + 1]) + 0.01 * i
        old, new = new, old
    return values[0], len(values), old


@case(INTS)
def methods_of_a_stored_list(n):
    items = [(i * 7 + n) % 11 for i in range(20)]
    items.insert(n, 99)
    items.remove((n + 3) % 11)
    taken = items.pop(n)
    del items[0], items[2:4]
    items += [n, n]
    items[1:3] = [5, 6, 7]
    items.reverse()
    other = items.copy()
    other.sort(reverse=n > 2)
    joined = [*other[:2], *(items + other)] * 2
    digest = sum((i + 1) * x for i, x in enumerate(joined))
    return taken, digest, items.index(7), items.count(n), items == other, other == sorted(items)


@case(VECTORS)
def sorting_with_keys(x):
    pairs = sorted(((round(v), i) for i, v in enumerate(x)), reverse=True)
    by_size = sorted(range(6), key=lambda i: round(abs(x[i])))
    nearest = min(enumerate(x), key=lambda pair: abs(pair[1]))
    return pairs, by_size, nearest, max((x[0], 1), (x[0], 2)), sorted("cab") == ["a", "b", "c"]


@case(INTS)
def a_heap_of_events(n):
    events, done, digest = [(5, 0), (1, 1), (3, 2)], [], 0
    heapq.heapify(events)
    while events and len(done) < 40:
        time, who = heapq.heappop(events)
        bisect.insort(done, (time * 7 + n) % 13)
        digest = (digest * 3 + who) % 1009
        for delay in range(1 + (time + n) % 2):
            heapq.heappush(events, (time + 1 + (who + delay + n) % 4, (who + 1) % 3))
    return digest, len(events), bisect.bisect_left(done, 6), bisect.bisect(done, 6)


@case(INTS, SERIES.tolist(), [*range(30), 0.5], DOSES, [[i, 0.5 * i] for i in range(40)])
def long_lists_as_arguments(n, series, mixed, doses, rows):
    season = series[:4]
    season[n % 4] += 1.0
    longer = series + [1.0]
    array = np.array(series)
    array[0] = n
    given = sum(amount for day, amount in doses if day % 5 == n % 5)
    constant = sum(amount for day, amount in DOSES if day % 7 == n % 7)
    corner = rows[n][1] + sum(row[0] for row in rows)
    return season, sum(longer), array[:2], series[0], mixed[n] + mixed[-1], given, constant, corner


@case(INTS)
def a_short_list_of_objects_is_changed_in_place(n):
    orders = []
    for i in range(20):
        orders.append(Order(i, 1.0))
    for _ in range(n):
        for order in orders:
            order.amount += order.due
    return [order.amount for order in orders]


@case(FLOATS, "ACGTTGCA" * 40)
def long_text_and_columns(x, text):
    weights, path, errors = {"A": x, "C": 0.5, "G": -1.0, "T": 0.25}, [], []
    for i, letter in enumerate(text):
        carried = sum(a * e for a, e in zip([0.5, -0.25], reversed(errors), strict=False))
        errors.append(weights[letter] + carried)
        path.append((i, errors[-1]))
    places, values = zip(*path[10:], strict=True)
    (low, high), _ = zip(*[(x, 1), (2.0, 3)], strict=True)
    return sum(places), np.mean(values), low + high


@case(INTS)
def joining_a_long_list_of_arrays(n):
    rows, some = [np.arange(2) * n], []
    for i in range(300):
        rows.append((rows[-1][::-1] + i) % 7)
        if i % 13 < n:
            some.append(np.outer(rows[-1], [1, i]))
    stacked = np.vstack(rows), np.hstack(rows), np.column_stack(rows), np.stack(rows, axis=-1)
    joined = np.concatenate(some, axis=1).sum(axis=1) if some else np.zeros(2, int)
    return stacked, joined, np.concatenate(rows, axis=None), np.concatenate(np.array(rows[:3]))


@case([2, 30])
def rows_of_a_list_compare_as_lists(n):
    rows = [[(i * 7) % 5, i % 3] for i in range(n)]
    queue = deque([1, 2], maxlen=3)
    queue += [n, n + 1]
    return min(rows), sorted(rows)[1], rows[0] == [0, 0], rows[0] < rows[1], list(queue)


@case(FLOATS, SERIES)
def a_list_of_zeros_and_booleans_counts(x, prices):
    signal = [0]
    for price in prices:
        signal.append(price > x)
    return sum(signal), np.array(signal) * 2 - 1
