"""The layered schedule with a dispatch for each operation, to show what fusion is worth.

Its products and its attention are the same code, with the same tuning.
"""

from __future__ import annotations

from wgfuse.llm.layout import BAND, GROUP, bands_in, groups_in
from wgfuse.llm.schedules.constants import qkv_bands
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.schedules.stage import Stage
from wgfuse.llm.tensor import Tensor
from wgfuse.llm.tiling import MAX_THREADS
from wgfuse.llm.weights import Layer, Linear


class Unfused(Layered):
    def _project(self, stage: Stage, number: int, layer: Layer) -> None:
        name, first = f"layers.{number}", 0
        self._norm(stage, f"{name}.attention_norm", layer.attention_norm)
        for part, linear in {"query": layer.query, "key": layer.key, "value": layer.value}.items():
            target = "raw_projections", first, qkv_bands(self._config)
            self._linear(stage, f"{name}.{part}", linear, "scaled", *target)
            first += bands_in(linear.matrix.rows)
        self._rotate(stage, number, layer)

    def _gate(self, stage: Stage, name: str, layer: Layer) -> None:
        bands = bands_in(self._config.ffn_width)
        self._norm(stage, f"{name}.ffn_norm", layer.ffn_norm)
        self._linear(stage, f"{name}.gate", layer.gate, "scaled", "gates", 0, 2 * bands)
        self._linear(stage, f"{name}.up", layer.up, "scaled", "gates", bands, 2 * bands)
        stage.each("unfused/activate", bands)

    def _residual(self, stage: Stage, name: str, linear: Linear, source: str, norm: Tensor) -> None:
        bands = bands_in(self._config.width)
        self._linear(stage, name, linear, source, "update", 0, bands)
        stage.each("unfused/add", bands)

    def _head(self, stage: Stage, source: str = "scaled") -> Stage:
        self._norm(stage, "norm", self._weights.norm)
        return super()._head(stage, source)

    def _norm(self, stage: Stage, name: str, gains: Tensor) -> None:
        threads = min(MAX_THREADS, self._tiling.block)
        stage.add("unfused/norm", stage.batch, threads, {"gains": self.storage.gains(name, gains)})

    def _linear(
        self, stage: Stage, name: str, linear: Linear, source: str, target: str, at: int, bands: int
    ) -> None:
        """It writes from band `at` on, of the `bands` that each token has in `target`."""
        biases = self.storage.biases(f"{name}.biases", linear)
        stage.product(
            "unfused/linear",
            self.storage.stacked(name, linear.matrix),
            ["MATRIX"],
            {"input": source, "output": target, "biases": biases},
            {"OUTPUT_START": at, "OUTPUT_BANDS": bands},
        )

    def _token_words(self) -> dict[str, int]:
        config = self._config
        return {
            **super()._token_words(),
            "raw_projections": BAND * qkv_bands(config),
            "scaled": GROUP * groups_in(config.width),
            "gates": 2 * BAND * bands_in(config.ffn_width),
            "update": config.width,
        }
