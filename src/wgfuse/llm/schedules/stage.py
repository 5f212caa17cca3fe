"""`Stage`: collects the dispatches of one tick, and gives each its share of threads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from wgfuse.core.program import CompiledKernel, Dispatch, stamp
from wgfuse.llm.faults import FAULTS
from wgfuse.llm.shaders import LAYERED, Constant, Constants, Shader, build_shader
from wgfuse.llm.storage import WeightBuffer
from wgfuse.llm.tiling import Teams, Tiling

THREADS = 64  # Of a workgroup whose threads have nothing to share.


class Stage:
    def __init__(
        self, kernels: dict[Shader, CompiledKernel], model: Constants, tiling: Tiling, batch: int
    ) -> None:
        """It adds to `kernels`. Layers of one shape and format share theirs, and so do stages."""
        self.batch = batch
        self._kernels, self._model, self._tiling = kernels, model, tiling
        self._dispatches: list[Dispatch] = []
        self._workgroups = 0

    def add(
        self,
        file: str,
        workgroups: int,
        threads: int,
        buffers: Mapping[str, str] = {},
        constants: Mapping[str, Constant] = {},
        *libraries: str,
    ) -> None:
        """`buffers` are for the bindings that are not named after theirs."""
        grid = {"THREADS": threads, "WORKGROUPS": workgroups, "BATCH": self.batch}
        shader = build_shader(file, (*libraries, *LAYERED), {**self._model, **grid, **constants})
        if shader not in self._kernels:
            self._kernels[shader] = CompiledKernel(f"{file}-{len(self._kernels)}", *shader, threads)
        names = tuple(buffers.get(each.name, each.name) for each in shader.bindings)
        self._dispatches.append(Dispatch(self._kernels[shader].name, names, workgroups * threads))
        self._workgroups += workgroups

    def each(
        self,
        file: str,
        items: int,
        buffers: Mapping[str, str] = {},
        constants: Mapping[str, Constant] = {},
    ) -> None:
        """A thread for each of so many items of each token."""
        self.add(file, -(-items * self.batch // THREADS), THREADS, buffers, constants)

    def bands(
        self,
        file: str,
        count: int,
        buffers: Mapping[str, str],
        constants: Mapping[str, Constant] = {},
    ) -> None:
        """A team of one thread for each band of each token."""
        self._in_teams(file, Teams(THREADS, lanes=1), 0, count, buffers, constants)

    def product(
        self,
        file: str,
        parts: Sequence[WeightBuffer],
        names: Sequence[str],
        buffers: Mapping[str, str],
        constants: Mapping[str, Constant] = {},
        together: int = 1,
        both: bool = False,
    ) -> None:
        """A dispatch for each part. Each run of `together` bands must be in one workgroup.

        With `both`, a team takes the same band of two matrices.
        """
        for buffer, first, end, matrices in parts:
            groups, teams = matrices[0].groups, self._tiling.prompt
            if self.batch == 1:
                teams = self._tiling.decoding(end - first, groups, together)
            if teams.lanes == 1:
                methods, sides = ["floats", "direct"], 1
            elif teams.tokens > 1:
                methods, sides = ["floats", "staged"], 1
            elif self._tiling.takes_integers(end - first, matrices):
                methods, sides = ["integers"], 2
                teams = teams._replace(depth=1 if both else 2)
            else:
                methods, sides = ["floats", "direct"], 2 if both else 1
            own = {"GROUPS": groups, "NORMED": buffers["input"] == "normed", "SIDES": sides}
            given = {**own, **constants, **dict(zip(names, matrices, strict=True))}
            files = [f"products/{name}" for name in ("multiply", *methods)]
            self._in_teams(file, teams, first, end, {**buffers, "weights": buffer}, given, *files)

    def closed(self, name: str, samples: bool = False) -> tuple[Dispatch, ...]:
        """With the dispatch that counts all the others' workgroups, and ends the tick."""
        own = {"STAMP": stamp(name := f"advance-{name}"), "SAMPLES": samples}
        grid = {"THREADS": 1, "WORKGROUPS": 1, "TICK_WORKGROUPS": self._workgroups + 1}
        shader = build_shader("advance", LAYERED, {**self._model, **own, **grid})
        self._kernels[shader] = CompiledKernel(name, *shader, 1, tuple(FAULTS.values()))
        return *self._dispatches, Dispatch(name, tuple(each.name for each in shader.bindings), 1)

    def _in_teams(
        self,
        file: str,
        teams: Teams,
        first: int,
        end: int,
        buffers: Mapping[str, str],
        constants: Constants,
        *libraries: str,
    ) -> None:
        shape = {name.upper(): size for name, size in teams._asdict().items()}
        workgroups = -(-(end - first) // (teams.teams * teams.depth)) * (self.batch // teams.tokens)
        constants = {**constants, **shape, "FIRST_BAND": first, "END_BAND": end}
        self.add(file, workgroups, teams.teams * teams.lanes, buffers, constants, *libraries)
