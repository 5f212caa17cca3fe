"""`CpuTarget`: LLVM's assembly language, for the CPU runner."""

from __future__ import annotations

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
from wgfuse.compiler.passes.cpu.inlining import inline_routines
from wgfuse.compiler.passes.cpu.polling import add_polls
from wgfuse.compiler.passes.cpu.widening import widen
from wgfuse.compiler.passes.manager import PassManager
from wgfuse.compiler.targets.base import Target


class CpuTarget(Target):
    language = "llvm"
    short_array = 256  # LLVM vectorises loops over these.
    exits_by_break = True
    # These must run in vectors. The rest come from the C library, which gives CPython's own bits.
    own_routines = frozenset(["sincos", "sincos_small", "tanh"])

    @property
    def reroll_policy(self) -> RerollPolicy:
        return RerollPolicy(code_size.FOR_CPU, by_lines=True)

    def _specialise(self, passes: PassManager, fast_math: bool) -> None:
        """Loops stay loops, which LLVM unrolls as it sees fit."""
        passes.run(split_arrays)
        passes.run(remove_dead_code)
        if passes.run(lower_draws, self.tuning, lockstep=False):
            passes.tidy()
        passes.run(choose_forms, fast_math=False, own_logarithm=False)
        passes.run(simplify)
        passes.run(carry_values)

    def _lower(self, passes: PassManager) -> None:
        passes.run(inline_routines)
        passes.run(widen, self.tuning)
        passes.run(add_polls)

    def emit(self, kernel: ir.Kernel) -> Emitted:
        return emit_llvm(kernel)

    def workgroup_size(self, kernel: ir.Kernel) -> int:
        return kernel.width
