"""Puts off the faults of a wavefront until it ends, and then raises the one that Python would."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Local, Operand, i32
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.teams.folds import Code
from wgfuse.compiler.passes.teams.wavefronts.recurrences import Recurrence
from wgfuse.compiler.passes.teams.wavefronts.tiles import only_if

NEVER = i32(ir.INT_MAX)


class Faults:
    """Each strip keeps the *time* of its first fault, which also tells which fault that was.

    Times are in Python's order: by row, then by statement of the row, and then by strip. A wrong
    number reaches only later cells, so the earliest time is that of a true fault.
    """

    def __init__(self, recurrence: Recurrence, strips: int) -> None:
        self._sites, self._strips = recurrence.sites, strips
        self._statements = len(recurrence.loop.body)
        self.times_per_row = self._statements * strips * len(self._sites)
        self.earliest = Local(ir.I32, None, "fault")

    def deferred(self, row: Operand, strip: Operand, statement: int, code: Code) -> Code:
        """After a fault, a strip touches no array, since its index may be out of range."""
        if not self._sites:
            return code

        def change(each: ir.Statement) -> Code:
            out: Code = []
            match each:
                case ir.Check(failed, site):
                    time = append(out, "mul", row, i32(self.times_per_row))
                    time = append(
                        out, "add", time, append(out, "mul", strip, i32(len(self._sites)))
                    )
                    rest = statement * self._strips * len(self._sites) + self._sites.index(site)
                    time, earliest = append(out, "add", time, i32(rest)), load(out, self.earliest)
                    first = append(out, "and", failed, append(out, "eq", earliest, NEVER))
                    time = append(out, "select", first, time, earliest)
                    out.append(ir.Store(self.earliest, ZERO, time))
                case ir.Load(memory=memory) | ir.Store(memory) if _needs_range(memory):
                    only_if(out, append(out, "eq", load(out, self.earliest), NEVER), [each])
                case _:
                    out.append(each)
            return out

        return ir.rewrite(code, change)

    def raise_earliest(self, out: Code, time: Operand) -> None:
        raises: Code = []
        which = append(raises, "umod", time, i32(len(self._sites)))
        for number, site in enumerate(self._sites):
            raises.append(ir.Check(append(raises, "eq", which, i32(number)), site))
        out.append(ir.If(append(out, "lt", time, NEVER), raises))


def _needs_range(memory: ir.Memory) -> bool:
    """WGSL makes any index safe to load from a buffer."""
    return memory.writable if isinstance(memory, ir.Buffer) else not ir.is_variable(memory)
