"""`Target`: the passes that all targets share, and what each must add to them."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, ClassVar

from wgfuse.compiler.emit.emitted import Emitted
from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.common.comparisons import decide_comparisons
from wgfuse.compiler.passes.common.compensation import compensate_sums
from wgfuse.compiler.passes.common.contraction import contract_tables
from wgfuse.compiler.passes.common.dead_code import remove_dead_code
from wgfuse.compiler.passes.common.exits import lower_exits
from wgfuse.compiler.passes.common.forgiving import forgive_faults
from wgfuse.compiler.passes.common.fusion import fuse_loops, unroll_short_loops
from wgfuse.compiler.passes.common.growth import remove_overflow_checks
from wgfuse.compiler.passes.common.induction import substitute_inductions
from wgfuse.compiler.passes.common.overwritten import trim_fills
from wgfuse.compiler.passes.common.promotion import promote_elements
from wgfuse.compiler.passes.common.rerolling import RerollPolicy, reroll
from wgfuse.compiler.passes.common.selections import expand_selections
from wgfuse.compiler.passes.common.simplify import shorten_locals
from wgfuse.compiler.passes.common.temporaries import remove_temporaries
from wgfuse.compiler.passes.common.wanted_elements import keep_wanted_elements
from wgfuse.compiler.passes.manager import PassManager
from wgfuse.core.program import Language
from wgfuse.core.tuning import PORTABLE, Tuning

FUSION_ROUNDS = 3
TEMPORARY_ROUNDS = 2  # Loads of one element that the first brings into one loop become one.


@dataclass(frozen=True)
class Target(ABC):
    """A kernel goes through `simplify`, `optimise`, `lower` and `emit`, in that order.

    Equal targets give equal code, so a target can be part of a cache's key.
    """

    tuning: Tuning = PORTABLE

    language: ClassVar[Language]
    # Browsers allow 127 levels of nesting, and count some statements twice. Lavapipe allows 80.
    # The CPU has the same limits, so that a function that it takes also runs on a GPU.
    max_depth: ClassVar[int] = 50
    max_loop_depth: ClassVar[int] = 18
    # An array of up to so many elements costs little to hold, so it is never computed again.
    short_array: ClassVar[int]
    # Whether a block with many exits may become a loop of one pass, which `break` then leaves.
    exits_by_break: ClassVar[bool]
    # The elementary functions of float64 that come from wgfuse's own library.
    own_routines: ClassVar[Container[str]]

    @property
    def float64_cost(self) -> int:
        """Of one operation, in instructions."""
        return 2

    @property
    def max_size(self) -> int | None:
        """The largest kernel that compiles in a reasonable time, in `code_size`'s units."""
        return None

    @property
    @abstractmethod
    def reroll_policy(self) -> RerollPolicy: ...

    def retuned(self, **changes: Any) -> Target:
        return type(self)(self.tuning._replace(**changes))

    def simplify(self, kernel: ir.Kernel, tables: bool = True) -> ir.Kernel:
        """All that comes before a row is shared. With `tables`, it may add constants."""
        passes = PassManager(kernel)
        passes.run(dataclasses.replace, float64_cost=self.float64_cost)
        passes.run(remove_dead_code)
        passes.tidy()
        if tables and passes.run(reroll, self.reroll_policy):
            passes.tidy()
        if passes.run(shorten_locals):
            passes.tidy()
        for step in promote_elements, substitute_inductions, expand_selections:
            if passes.run(step):
                passes.tidy()
        for _ in range(TEMPORARY_ROUNDS):
            if not passes.run(remove_temporaries, self.short_array):
                break
            passes.tidy()
        for step in contract_tables, decide_comparisons, remove_overflow_checks, trim_fills:
            if passes.run(step):
                passes.tidy()
        if passes.run(unroll_short_loops):
            passes.tidy()
        self._fuse(passes, keep_parallel=True)
        if passes.run(keep_wanted_elements, self.short_array):
            passes.tidy()
        return passes.kernel

    def optimise(
        self, kernel: ir.Kernel, fast_math: bool = False, forgiving: bool = False
    ) -> ir.Kernel:
        """The result has no blocks and no exits."""
        # The kernel grows long here, and bounds on its locals have already removed what they can.
        passes = PassManager(kernel, thorough=False)
        if self._share_rows(passes, forgiving):
            passes.tidy()
        if passes.kernel.lanes == 1 or passes.kernel.workgroup:
            self._fuse(passes, keep_parallel=False)
        if passes.run(compensate_sums):
            passes.tidy()
        self._specialise(passes, fast_math)
        if forgiving:
            passes.run(forgive_faults)
        passes.run(lower_exits, self.exits_by_break)
        passes.run(remove_dead_code)
        self._work_round_drivers(passes)
        return passes.kernel

    def lower(self, kernel: ir.Kernel, routines: dict[str, ir.Routine]) -> ir.Kernel:
        """The last passes. What they add for long work is not pure, so no other may follow."""
        passes = PassManager(kernel)
        passes.run(dataclasses.replace, routines=routines)
        self._lower(passes)
        return passes.kernel

    @abstractmethod
    def emit(self, kernel: ir.Kernel) -> Emitted: ...

    @abstractmethod
    def workgroup_size(self, kernel: ir.Kernel) -> int:
        """The number of threads that the emitted code runs together."""

    def _fuse(self, passes: PassManager, keep_parallel: bool) -> None:
        """Loops inside those that have fused may fuse in their turn."""
        for _ in range(FUSION_ROUNDS):
            if not passes.run(fuse_loops, keep_parallel):
                break
            passes.tidy()

    def _share_rows(self, passes: PassManager, forgiving: bool) -> bool:
        """Has several threads run each row, if that pays, and returns whether they do."""
        return False

    @abstractmethod
    def _specialise(self, passes: PassManager, fast_math: bool) -> None:
        """The optimisations that are this target's own."""

    def _work_round_drivers(self, passes: PassManager) -> None:  # noqa: B027
        """Rewrites that `simplify` would undo, and that therefore come after it."""

    @abstractmethod
    def _lower(self, passes: PassManager) -> None: ...
