"""`CpuTarget`: LLVM's assembly language, for the CPU runner."""

from __future__ import annotations

from typing import Any

from wgfuse.compiler.emit.emitted import Emitted
from wgfuse.compiler.emit.llvm.kernel import emit_llvm
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis import code_size
from wgfuse.compiler.passes.common.carry import carry_values
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.draws import lower_draws
from wgfuse.compiler.passes.common.math_forms import choose_forms
from wgfuse.compiler.passes.common.registers import split_arrays
from wgfuse.compiler.passes.common.rerolling import RerollPolicy
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.compiler.passes.cpu.dividing import fork_loops, vectorise_loops
from wgfuse.compiler.passes.cpu.fission import split_serial_loops
from wgfuse.compiler.passes.cpu.inlining import ONLY_IN_VECTORS, inline_routines
from wgfuse.compiler.passes.cpu.jamming import jam_loops
from wgfuse.compiler.passes.cpu.plans import CpuPlan, may_divide
from wgfuse.compiler.passes.cpu.polling import add_polls
from wgfuse.compiler.passes.cpu.widening import is_divided, widen
from wgfuse.compiler.passes.manager import PassManager
from wgfuse.compiler.targets.base import Target


class CpuTarget(Target):
    language = "llvm"
    short_array = 256  # LLVM vectorises loops over these.
    exits_by_break = True
    own_routines = ONLY_IN_VECTORS | {"sincos", "sincos_small", "tanh"}

    @property
    def reroll_policy(self) -> RerollPolicy:
        return RerollPolicy(code_size.FOR_CPU, by_lines=True)

    def retuned(self, **changes: Any) -> Target:
        """It has no team to choose or to keep: how it divides a row follows from the function."""
        return self

    def _fuse(self, passes: PassManager, keep_parallel: bool) -> None:
        """A loop that has been divided must not take in a serial one."""
        if keep_parallel or not is_divided(passes.kernel):
            super()._fuse(passes, keep_parallel)

    def _share_rows(self, passes: PassManager, forgiving: bool) -> bool:
        """Each step changes what the next one can do, so a change calls for a new plan."""
        tuning = self.tuning
        if tuning.lanes == tuning.groups == (1,) or not may_divide(passes.kernel):
            return False
        plan = CpuPlan(passes.kernel, tuning, forgiving)
        if plan.yields_to_rows():
            return False
        for step in split_serial_loops, jam_loops, fork_loops:
            if passes.run(step, plan):
                passes.tidy()
                plan = CpuPlan(passes.kernel, tuning, forgiving)
        return passes.run(vectorise_loops, plan)

    def _specialise(self, passes: PassManager, fast_math: bool) -> None:
        """Loops stay loops, which LLVM unrolls as it sees fit."""
        passes.run(split_arrays)
        passes.run(remove_dead_code)
        if passes.run(lower_draws, self.tuning, lockstep=False):
            passes.tidy()
        passes.run(choose_forms, fast_math=False, own_routines=False)
        passes.run(simplify)
        passes.run(carry_values)

    def _lower(self, passes: PassManager) -> None:
        passes.run(widen, self.tuning)
        passes.run(inline_routines)
        passes.run(add_polls)

    def emit(self, kernel: ir.Kernel) -> Emitted:
        return emit_llvm(kernel)

    def workgroup_size(self, kernel: ir.Kernel) -> int:
        return kernel.width
