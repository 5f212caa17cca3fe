"""`GpuTarget`: WGSL, for any WebGPU device."""

from __future__ import annotations

import functools

from wgfuse.compiler.emit.emitted import Emitted
from wgfuse.compiler.emit.wgsl.kernel import WORKGROUP_SIZE, emit_wgsl
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.library.libm.routines import ROUTINES
from wgfuse.compiler.passes.analysis import code_size
from wgfuse.compiler.passes.common import registers
from wgfuse.compiler.passes.common.carry import carry_values
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.draws import lower_draws
from wgfuse.compiler.passes.common.loop_bounds import bound_loops
from wgfuse.compiler.passes.common.math_forms import choose_forms
from wgfuse.compiler.passes.common.rerolling import RerollPolicy
from wgfuse.compiler.passes.common.simplify import simplify
from wgfuse.compiler.passes.gpu import float_algebra, read_ahead, unrolling, workarounds
from wgfuse.compiler.passes.gpu.acceptance import screen_acceptance
from wgfuse.compiler.passes.gpu.biases import add_biases_first
from wgfuse.compiler.passes.gpu.clustering import cluster_accesses
from wgfuse.compiler.passes.gpu.fences import fence_floats
from wgfuse.compiler.passes.gpu.flattening import flatten_loops
from wgfuse.compiler.passes.gpu.hoisting import hoist_invariants
from wgfuse.compiler.passes.gpu.late_checks import check_after_loops
from wgfuse.compiler.passes.gpu.neighbours import carry_neighbours
from wgfuse.compiler.passes.gpu.predication import remove_branches
from wgfuse.compiler.passes.gpu.quotients import quicken_quotients
from wgfuse.compiler.passes.gpu.safe_indices import mark_safe_indices
from wgfuse.compiler.passes.gpu.scanning import scan_arrays
from wgfuse.compiler.passes.gpu.slicing import slice_long_work
from wgfuse.compiler.passes.gpu.speculation import speculate_loops
from wgfuse.compiler.passes.gpu.store_sinking import sink_stores
from wgfuse.compiler.passes.gpu.vector_loads import merge_loads
from wgfuse.compiler.passes.gpu.word_pairs import split_wide_accesses
from wgfuse.compiler.passes.gpu.zero_products import skip_zero_products
from wgfuse.compiler.passes.manager import PassManager
from wgfuse.compiler.passes.teams.blocking import block_stencils
from wgfuse.compiler.passes.teams.distribution import distribute_loops
from wgfuse.compiler.passes.teams.grouping import sum_groups_together
from wgfuse.compiler.passes.teams.hazards import guess_independence
from wgfuse.compiler.passes.teams.plans import WorkgroupPlan, plan_team
from wgfuse.compiler.passes.teams.restructuring.loops import restructure_loops
from wgfuse.compiler.passes.teams.separation import separate_passes
from wgfuse.compiler.passes.teams.splitting import split_sums
from wgfuse.compiler.passes.teams.staging import transpose_factors
from wgfuse.compiler.passes.teams.strips import share_bases
from wgfuse.compiler.passes.teams.subgroups import form_subgroups
from wgfuse.compiler.passes.teams.tall_products import tile_tall_products
from wgfuse.compiler.passes.teams.uniformity import prove_uniformity
from wgfuse.compiler.passes.teams.variants import choose_variant
from wgfuse.compiler.passes.teams.wavefronts import form_wavefronts
from wgfuse.compiler.passes.teams.workgroups import form_workgroups
from wgfuse.compiler.targets.base import Target

EMULATED_FLOAT64_COST = 80  # In instructions, for one operation.
MAX_SIZE_IN_SOFTWARE = 40_000  # Once the kernel's repeated code has become loops.


class GpuTarget(Target):
    language = "wgsl"
    short_array = 32  # These stay in registers.
    exits_by_break = False
    own_routines = ROUTINES  # No driver has any.

    @property
    def float64_cost(self) -> int:
        return super().float64_cost if self.tuning.float64 else EMULATED_FLOAT64_COST

    @property
    def max_size(self) -> int | None:
        return MAX_SIZE_IN_SOFTWARE if self.tuning.software else None

    @property
    def reroll_policy(self) -> RerollPolicy:
        if self.tuning.software:
            return RerollPolicy(code_size.FOR_GPU, by_lines=True, by_statements=True)
        # A real GPU's driver compiles quickly, and its kernels' speed matters most. One that
        # emulates float64 gets the same loops as one that has it.
        return RerollPolicy(code_size.FOR_NATIVE_64, budgets=16)

    def simplify(self, kernel: ir.Kernel, tables: bool = True) -> ir.Kernel:
        passes = PassManager(super().simplify(kernel, tables))
        if passes.run(bound_loops):
            passes.tidy()
        rewrites = (
            tile_tall_products,
            sum_groups_together,
            functools.partial(form_wavefronts, tuning=self.tuning),
            separate_passes,
            restructure_loops,
            functools.partial(block_stencils, tuning=self.tuning),
            distribute_loops,
            guess_independence,
            functools.partial(split_sums, tuning=self.tuning),
            transpose_factors,
        )
        passes.run(choose_variant, self.tuning, rewrites)
        return passes.kernel

    def _share_rows(self, passes: PassManager, forgiving: bool) -> bool:
        tuning = self.tuning
        if tuning.software and passes.run(remove_branches):
            passes.tidy()
        # Only the lanes of one workgroup can agree that a row has raised before they store.
        plan = plan_team(passes.kernel, tuning._replace(groups=(1,)) if forgiving else tuning)
        if isinstance(plan, WorkgroupPlan):
            passes.run(form_workgroups, plan, max(tuning.lanes))
            passes.tidy()
            passes.run(share_bases)
            return True
        return plan.lanes > 1 and passes.run(form_subgroups, plan)

    def _specialise(self, passes: PassManager, fast_math: bool) -> None:
        tuning = self.tuning
        passes.run(scan_arrays, tuning)
        passes.run(simplify, unrolling.loops_to_unroll(passes.kernel, tuning))
        passes.run(registers.split_arrays)
        passes.run(remove_dead_code)
        passes.run(carry_neighbours)
        if passes.run(lower_draws, tuning):
            passes.tidy()
        passes.run(hoist_invariants)
        passes.run(cluster_accesses)
        if not tuning.software:
            passes.run(screen_acceptance)
        passes.run(choose_forms, fast_math)
        passes.run(registers.lift_loads, tuning)
        passes.tidy()
        if tuning.hardware and passes.run(skip_zero_products):
            passes.tidy()
        passes.run(add_biases_first)
        passes.run(carry_values)
        if tuning.hardware and passes.run(speculate_loops):
            passes.tidy()
        if tuning.spare_lanes:
            passes.run(workarounds.claim_registers, tuning)
            for step in read_ahead.merge_passes, read_ahead.load_early, read_ahead.add_offsets_last:
                if passes.run(step):
                    passes.tidy()
        passes.run(sink_stores)

    def _work_round_drivers(self, passes: PassManager) -> None:
        passes.run(workarounds.hide_exit_limits)
        passes.run(workarounds.break_remainder_chains)
        passes.run(float_algebra.keep_float_meaning)
        passes.run(float_algebra.keep_brackets, self.tuning)
        passes.run(float_algebra.keep_equals_apart)
        if self.tuning.nvidia and self.tuning.float64 and not self.tuning.strict:
            passes.run(quicken_quotients)

    def _lower(self, passes: PassManager) -> None:
        if not self.tuning.software:
            passes.run(flatten_loops, self.max_depth)
        passes.run(mark_safe_indices)
        passes.run(slice_long_work, self.tuning)
        passes.run(check_after_loops)
        passes.run(split_wide_accesses)
        if self.tuning.strict:
            passes.run(fence_floats)
        if self.tuning.software:
            passes.run(unrolling.keep_loops_rolled)
        passes.run(merge_loads, self.tuning)
        passes.run(prove_uniformity)

    def emit(self, kernel: ir.Kernel) -> Emitted:
        return emit_wgsl(kernel, self.tuning)

    def workgroup_size(self, kernel: ir.Kernel) -> int:
        return kernel.workgroup or WORKGROUP_SIZE
