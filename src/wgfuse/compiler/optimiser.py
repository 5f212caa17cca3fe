"""The passes, in order."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.common import math_forms, registers
from wgfuse.compiler.passes.common.carry import carry_values
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.exits import lower_exits
from wgfuse.compiler.passes.common.forgiving import forgive_faults
from wgfuse.compiler.passes.common.rerolling import reroll
from wgfuse.compiler.passes.common.simplify import shorten_locals, simplify
from wgfuse.compiler.passes.common.temporaries import remove_temporaries
from wgfuse.compiler.passes.cpu import polling
from wgfuse.compiler.passes.cpu.inlining import inline_routines
from wgfuse.compiler.passes.cpu.widening import widen
from wgfuse.compiler.passes.gpu import float_algebra, read_ahead, slicing, unrolling, workarounds
from wgfuse.compiler.passes.gpu.biases import add_biases_first
from wgfuse.compiler.passes.gpu.fences import fence_floats
from wgfuse.compiler.passes.gpu.flattening import flatten_loops
from wgfuse.compiler.passes.gpu.late_checks import check_after_loops
from wgfuse.compiler.passes.gpu.predication import remove_branches
from wgfuse.compiler.passes.gpu.shared_draws import share_draws
from wgfuse.compiler.passes.gpu.team_plans import plan_team
from wgfuse.compiler.passes.gpu.teams import form_teams
from wgfuse.compiler.passes.gpu.word_pairs import split_wide_accesses
from wgfuse.core.program import Language
from wgfuse.core.tuning import Tuning

MAX_DEPTH = 50  # Browsers allow 127 levels, and count some of these twice. Lavapipe allows 80.
NATIVE_FLOAT64, EMULATED_FLOAT64 = 2, 80  # The cost of an operation, in instructions.

# Each is shown the kernel as it comes in, and after every pass. The tests add the verifier.
OBSERVERS: list[Callable[[ir.Kernel], object]] = []


class Optimiser:
    def __init__(self, kernel: ir.Kernel, language: Language, tuning: Tuning) -> None:
        self._gpu, self._tuning = language == "wgsl", tuning
        self._language = language
        cost = EMULATED_FLOAT64 if self._gpu and not tuning.float64 else NATIVE_FLOAT64
        self.kernel = kernel
        self._run(dataclasses.replace, float64_cost=cost)

    def _run(self, step: Callable[..., Any], *args: object, **kwargs: object) -> bool:
        """A pass gives a new kernel, or changes this one and may say whether it did."""
        result = step(self.kernel, *args, **kwargs)
        if isinstance(result, ir.Kernel):
            self.kernel = result
        for observer in OBSERVERS:
            observer(self.kernel)
        return bool(result)

    def _tidy(self) -> None:
        self._run(simplify)
        self._run(remove_dead_code)

    def improve(
        self, fast_math: bool = False, forgiving: bool = False, tables: bool = True
    ) -> ir.Kernel:
        """What comes out has no blocks and no exits. With `tables`, it may have more constants."""
        self._run(remove_dead_code)
        self._tidy()
        if tables and self._run(reroll, self._language, self._tuning):
            self._tidy()
        if (shorter := shorten_locals(self.kernel)) is not None:
            self._run(lambda _: shorter)
            self._tidy()
        if self._run(remove_temporaries, self._language):
            self._tidy()
        if self._gpu:
            self._improve_for_gpu(fast_math)
        else:
            self._improve_for_cpu()
        if forgiving:
            self._run(forgive_faults)
        self._run(lower_exits, self._gpu)
        self._run(remove_dead_code)
        if self._gpu:
            self._run(workarounds.hide_exit_limits)
            self._run(workarounds.break_remainder_chains)
            self._run(float_algebra.keep_float_meaning)
            self._run(float_algebra.keep_brackets, self._tuning)
            self._run(float_algebra.keep_equals_apart)
        return self.kernel

    def _improve_for_gpu(self, fast_math: bool) -> None:
        tuning = self._tuning
        if tuning.software and self._run(remove_branches):
            self._tidy()
        if (plan := plan_team(self.kernel, tuning)).lanes > 1:
            self._run(form_teams, plan)
            self._tidy()
        self._run(simplify, unrolling.loops_to_unroll(self.kernel, tuning))
        self._run(registers.split_arrays)
        self._run(remove_dead_code)
        self._run(math_forms.choose_forms, fast_math)
        self._run(registers.lift_loads, tuning)
        self._tidy()
        self._run(add_biases_first)
        self._run(carry_values)
        if tuning.spare_lanes:
            self._run(workarounds.claim_registers, tuning)
            for step in read_ahead.merge_passes, read_ahead.load_early, read_ahead.add_offsets_last:
                if self._run(step):
                    self._tidy()

    def _improve_for_cpu(self) -> None:
        """Loops stay loops, which LLVM unrolls as it sees fit."""
        self._run(registers.split_arrays)
        self._run(remove_dead_code)
        self._run(math_forms.choose_forms, fast_math=False)
        self._run(simplify)
        self._run(carry_values)

    def finish(self, routines: dict[str, ir.Routine]) -> ir.Kernel:
        """The last passes. What they add for long work is not pure, so no other may follow."""
        self._run(dataclasses.replace, routines=routines)
        if not self._gpu:
            self._run(inline_routines)
            self._run(widen, self._tuning)
            self._run(polling.add_polls)
            return self.kernel
        if not self._tuning.software:
            self._run(flatten_loops, MAX_DEPTH)
            self._run(share_draws)
        self._run(slicing.slice_long_work)
        self._run(check_after_loops)
        self._run(split_wide_accesses)
        if self._tuning.strict:
            self._run(fence_floats)
        if self._tuning.software:
            self._run(unrolling.keep_loops_rolled)
        return self.kernel
