"""Gives each stored tensor its memory: an input's own where that is safe, else a shared buffer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from wgfuse.tensors import scalars
from wgfuse.tensors.dtypes import INT64
from wgfuse.tensors.fusion import FusedKernel
from wgfuse.tensors.graph import Graph, HostCall, Node, Place, TensorStorage, may_move
from wgfuse.tensors.indices import Index, dense_strides

Steps = list[FusedKernel | HostCall]


def _sources(step: FusedKernel | HostCall) -> Sequence[Node]:
    return step.sources if isinstance(step, HostCall) else [read.args[0] for read in step.reads]


def apply_updates(graph: Graph, steps: Steps) -> None:
    """A cache that gains one token is written in place. What cannot be is copied at the end.

    After an int64 overflows, the caller does the whole call again in another way. So until the last
    step that may overflow, an input gets only such writes as do no harm if they are made twice.
    """
    readers: dict[TensorStorage, set[int]] = defaultdict(set)
    writers: dict[Node, list[FusedKernel]] = defaultdict(list)
    for number, step in enumerate(steps):
        for source in _sources(step):
            if source.place:
                readers[source.place.storage].add(number)
        if isinstance(step, FusedKernel):
            writers[step.node].append(step)
    risky = (number for number, step in enumerate(steps) if graph.updates and _may_overflow(step))
    last_overflow = max(risky, default=-1)
    noops, copies = [], []
    for given, node in graph.updates:
        assert given.place
        (writer, *scatters), storage = writers[node], given.place.storage
        first = steps.index(writer)
        is_noop = writer.value.op == "read" and _in(writer.value.args[0], storage)
        repeatable = readers[storage] <= ({first} if is_noop else set())
        safe = first > last_overflow or (repeatable and all(map(_only_overwrites, scatters)))
        unread = max(readers[storage], default=0) <= first
        if may_move(node) and safe and unread and _reads_only_what_it_writes(writer, given):
            node.place = given.place
            if is_noop:
                noops.append(writer)
        else:
            copies.append(
                FusedKernel(given, given.index, given.index, node[given.index], labels=["copy"])
            )
    steps[:] = [*(step for step in steps if step not in noops), *copies]


def _may_overflow(step: FusedKernel | HostCall) -> bool:
    if isinstance(step, HostCall):
        return any(node.dtype is INT64 for node in step.results)
    sums = step.mode == "add" and step.node.dtype is INT64
    return sums or any(map(scalars.may_overflow, scalars.walk(*step.formulas)))


def _only_overwrites(scatter: FusedKernel) -> bool:
    """A place that a team works out could be wrong before all its threads know of an overflow."""
    is_reduced = any(each.op == "reduce" for each in scalars.walk(*scatter.index))
    return scatter.mode != "add" and not is_reduced


def _in(node: Node, storage: TensorStorage) -> bool:
    return node.place is not None and node.place.storage is storage


def _reads_only_what_it_writes(fused: FusedKernel, given: Node) -> bool:
    assert given.place
    written = given.place.address(fused.index), given.dtype
    reads = [read for read in fused.reads if _in(read.args[0], given.place.storage)]
    same = all((r.args[0].place.address(r.args[1:]), r.dtype) == written for r in reads)
    return same and (not reads or fused.rows is None)


def share_temporaries(graph: Graph, steps: Steps) -> dict[TensorStorage, set[Index]]:
    """Tensors that are never needed together share a storage. Gives the sizes that each holds."""
    last_read = {node: number for number, step in enumerate(steps) for node in _sources(step)}
    holds: dict[TensorStorage, set[Index]] = {}
    capacity: dict[TensorStorage, int] = {}
    busy_until: dict[TensorStorage, int] = {}
    for number, step in enumerate(steps):
        if isinstance(step, HostCall) or step.node.place:
            continue
        node, needed = step.node, 4 * step.node.count
        pages, hint = graph.pages(needed), graph.sizes.hint(needed)
        free = [each for each in holds if busy_until[each] < number and each.pages == pages]
        # The least that is large enough, or else the largest.
        found = min(
            free, key=lambda it: (capacity[it] < hint, abs(capacity[it] - hint)), default=None
        )
        storage = found or graph.storage("temporary", 0, pages)
        holds.setdefault(storage, set()).add(needed)
        capacity[storage] = max(capacity.get(storage, 0), hint)
        busy_until[storage] = last_read.get(node, len(steps))
        node.place = Place(storage, dense_strides(node.shape))
    return holds
