"""`Interpreter`: runs a row with the lanes of its team in step, and resumes it after each pause."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter.decoding import DecodedKernel
from wgfuse.compiler.ir.interpreter.memory import LimbArray, SharedArray, WordArray, scratch_for
from wgfuse.compiler.ir.interpreter.teams import Workgroup, in_step, run_team
from wgfuse.compiler.ir.interpreter.thread import MAX_PASSES, Thread, UndefinedBehaviour
from wgfuse.core.program import FaultSite, Words
from wgfuse.core.status import MAX_FUEL


class Interpreter:
    """Runs rows of one kernel, which write to `buffers`.

    With `safe_indexing`, as on a GPU, a load out of bounds gives junk. Without it, as on the CPU,
    such a load raises `UndefinedBehaviour`.
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        buffers: Mapping[str, Words],
        *,
        fuel: int = MAX_FUEL,
        progress: int = 0,
        safe_indexing: bool = True,
    ) -> None:
        self.steps = 0  # Roughly, the statements that it has run so far.
        self._decoded = DecodedKernel(kernel, safe_indexing)
        # On the CPU the runner is always calling, so that the code which answers it is run too.
        self._builtins = {"fuel": fuel, "progress": progress, "called": True}
        self._buffers: dict[ir.Memory, WordArray] = {}
        for buffer in {access.memory for access in ir.accesses(kernel.body)}:
            if isinstance(buffer, ir.Buffer):
                words = kernel.constants if buffer == ir.CONSTANTS else buffers[buffer.name]
                limbs = buffer.limbs
                self._buffers[buffer] = LimbArray(words, limbs) if limbs else WordArray(words)

    @np.errstate(all="ignore")
    def run(self, row: int) -> FaultSite | None:
        """Returns the site at which the row faulted, if it did. Only scratch outlives a pause."""
        kernel = self._decoded.kernel
        if not kernel.workgroup:
            return self._run_in_step(row)
        shared = {array: SharedArray(array) for array in kernel.row_scratch}
        firsts = range(row * kernel.lanes, (row + 1) * kernel.lanes, kernel.workgroup)
        team = [
            Workgroup(self._decoded, at, self._buffers | shared, self._builtins) for at in firsts
        ]
        try:
            return run_team(team, list(shared.values()))
        finally:
            self.steps += sum(workgroup.steps for workgroup in team)

    def _run_in_step(self, row: int) -> FaultSite | None:
        kernel, place = self._decoded.kernel, 0
        lanes = range(row * kernel.lanes, (row + 1) * kernel.lanes)
        memories = {number: self._buffers | scratch_for(kernel) for number in lanes}
        for _ in range(MAX_PASSES):
            builtins = self._builtins | {"place": place}
            team = [Thread(self._decoded, it, memories[it], builtins) for it in lanes]
            jump = in_step([thread.run() for thread in team], kernel.lanes)
            self.steps += sum(thread.steps for thread in team)
            if isinstance(jump, FaultSite):
                return jump
            if any(thread.stores != team[0].stores for thread in team):
                raise UndefinedBehaviour(f"The lanes of row {row} stored different things.")
            if not isinstance(jump, ir.Pause):
                return None
            place = jump.place
        raise UndefinedBehaviour(f"Row {row} has not ended after {MAX_PASSES:,} pauses.")
