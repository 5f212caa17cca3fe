"""Estimates the instructions that code takes on a CPU, alone or in the lanes of its vectors."""

from __future__ import annotations

from collections.abc import Callable, Container

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.varying import Varying

VECTOR = 8  # The lanes that one instruction is taken to serve. Wider vectors take several.

COSTS = {"div": 6, "sqrt": 10, "tanh": 16, "philox": 60, "draw": 30}
COSTS |= dict.fromkeys(["sin", "cos", "sincos", "sincos_small"], 24)
COSTS |= dict.fromkeys(["exp", "log"], 30) | dict.fromkeys(["log2", "log10", "pow", "atan2"], 80)
DIVISIONS = {"mod", "floordiv", "umod", "udiv"}
DIVISION, CONSTANT_DIVISION = 15, 5
STALLED = 1.4  # A single vector's operations wait for each other. Those of two can overlap.
UNEVEN = 1.5  # Lanes that leave a `while` loop at different times wait for the last.
GATHER = 1.6  # For each lane.
RUN_TEST = 4  # Whether the lanes' elements lie side by side.
# A loop that carries a number waits about so long for it in each pass, however little it does.
LATENCY = 8

Trips = Callable[[ir.For | ir.Loop], float]


def own_cost(statement: ir.Statement) -> float:
    """For one thread, leaving out the blocks inside it."""
    match statement:
        case ir.Let(result, op, (_, divisor)) if op in DIVISIONS:
            simple = isinstance(divisor, ir.Const) and not result.type.floating
            return CONSTANT_DIVISION if simple else DIVISION
        case ir.Let(_, op):
            return COSTS.get(op, 1)
        case ir.Load(memory=ir.Local(size=None)) | ir.Store(ir.Local(size=None)):
            return 0
    return 1


def goes_by_lanes(statement: ir.Statement) -> bool:
    """Whether vectors have no form of it, and so take each lane in turn."""
    match statement:
        case ir.Let(result, op, (_, divisor)) if op in DIVISIONS:
            return result.type in (ir.I64, ir.U64) and not isinstance(divisor, ir.Const)
        case ir.Let(result, "atan2"):
            return result.type is ir.F32
    return False


def carried_by(loop: ir.Statement) -> set[ir.Local]:
    """Roughly, the floats that each pass hands to the next."""
    first: dict[ir.Memory, ir.Access] = {}
    found = set()
    for access in loop.body if isinstance(loop, ir.For | ir.Loop) else ():
        if isinstance(access, ir.Access) and isinstance(local := access.memory, ir.Local):
            read = isinstance(first.setdefault(local, access), ir.Load)
            if read and isinstance(access, ir.Store) and local.type.floating and not local.size:
                found.add(local)
    return found


def pass_cost(loop: ir.For | ir.Loop, body: float) -> float:
    """Given the cost of its body."""
    return max(1 + body, LATENCY * bool(carried_by(loop)))


class CpuEstimator:
    """`copied` has the loads that will come from a copy with the lanes' elements side by side."""

    def __init__(
        self, trips: Trips, varying: Varying, width: int, copied: Container[ir.Load] = ()
    ) -> None:
        self._trips, self._varying, self._width, self._copied = trips, varying, width, copied
        self._vectors = max(width / VECTOR, 1)

    def __call__(self, block: list[ir.Statement]) -> float:
        """For all lanes together."""
        return sum(map(self._statement, block))

    def _statement(self, statement: ir.Statement) -> float:
        things, cost = self._varying.things, own_cost(statement)
        inner = sum(map(self, ir.blocks(statement)))
        match statement:
            case ir.For() | ir.Loop():
                uneven = isinstance(statement, ir.Loop) and statement in things
                return (
                    self._trips(statement) * pass_cost(statement, inner) * (UNEVEN if uneven else 1)
                )
            case ir.If(condition):
                return 2 * self._vectors + inner if condition in things else 1 + inner / 2
            case ir.Let(result) if result in things:
                if (stride := self._varying.strides.get(result)) and stride.certain:
                    return cost
                return cost * (
                    self._width if goes_by_lanes(statement) else max(self._vectors, STALLED)
                )
            case ir.Load() | ir.Store() if statement.index in things:
                return self._access(statement)
            case ir.Load(memory=memory) | ir.Store(memory) if memory in things:
                return cost * self._vectors
        return cost + inner

    def _access(self, access: ir.Access) -> float:
        if access in self._copied:
            return self._vectors
        if stride := self._varying.run_of(access):
            return self._vectors * (min(abs(stride.step), 6) + RUN_TEST * (not stride.certain))
        return GATHER * VECTOR * max(self._vectors, STALLED)
