"""The layered schedule: a few dispatches a layer, each of which may fill the whole GPU.

A tick of `prefill` takes a batch of known tokens into the cache. `score` does that and gives their
logits too. `decode` takes one token, and samples the next. `decode-long` does the same with
attention split among workgroups.
"""

from __future__ import annotations

from collections.abc import Sequence

from wgfuse.core.program import BufferSpec, CompiledKernel, Dispatch, Program
from wgfuse.llm.cache import Cache, cache_name
from wgfuse.llm.layout import BAND, GROUP, bands_in, groups_in
from wgfuse.llm.schedules.constants import model_constants, qkv_bands, window
from wgfuse.llm.schedules.stage import Stage
from wgfuse.llm.shaders import Constants, Shader
from wgfuse.llm.storage import WeightBuffer, WeightStorage
from wgfuse.llm.tensor import Tensor
from wgfuse.llm.tiling import MAX_THREADS, Tiling
from wgfuse.llm.weights import Layer, Linear, Weights

PARTIAL_WORDS = 12  # Of softmax.wgsl's `Partial`.


class Layered:
    def __init__(self, cache: Cache, weights: Weights, tiling: Tiling, binding_words: int) -> None:
        """RoPE's pairs must be together in `weights`."""
        self.storage = WeightStorage(binding_words)
        self.batch = tiling.batch(cache.config)
        # The longest sequence for `decode`.
        self.unsplit = tiling.unsplit if tiling.splits > 1 else cache.config.context
        self._cache, self._config, self._tiling = cache, cache.config, tiling
        self._weights = weights
        self._kernels: dict[Shader, CompiledKernel] = {}

        stages = {
            "prefill": self._body(self.batch).closed("prefill"),
            "score": self._head(self._body(self.batch)).closed("score"),
            "decode": self._decode("decode", splits=1),
        }
        if tiling.splits > 1:
            stages["decode-long"] = self._decode("decode-long", tiling.splits)
        sizes = {name: words * self.batch for name, words in self._token_words().items()}
        sizes |= self._other_words()
        buffers = {
            **self.storage.buffers,
            **{name: BufferSpec(words) for name, words in sizes.items()},
        }
        kernels = {kernel.name: kernel for kernel in self._kernels.values()}
        self.program = Program(kernels, buffers, stages)

    def _decode(self, name: str, splits: int) -> tuple[Dispatch, ...]:
        stage = self._head(self._body(1, splits))
        stage.add("sample", 1, MAX_THREADS)
        return stage.closed(name, samples=True)

    def _body(self, batch: int, splits: int = 1) -> Stage:
        cache, weights = self._cache, self._weights
        cache_layout = {
            "INT8": cache.int8,
            "RUN": cache.run,
            "HEAD_PAGE_WORDS": cache.head_page_words,
        }
        model = {**model_constants(self._config), "ROLLED": self._tiling.rolls(self._config)}
        stage = Stage(self._kernels, {**model, **cache_layout}, self._tiling, batch)
        norms = [*(layer.attention_norm for layer in weights.layers), weights.norm]
        self._embed(stage, norms[0])
        for number, layer in enumerate(weights.layers):
            name = f"layers.{number}"
            self._project(stage, number, layer)
            self._attend(stage, number, splits)
            self._residual(stage, f"{name}.output", layer.output, "attended", layer.ffn_norm)
            self._gate(stage, name, layer)
            self._residual(stage, f"{name}.down", layer.down, "gated", norms[number + 1])
        return stage

    def _embed(self, stage: Stage, norm: Tensor) -> None:
        gains = self.storage.gains("embedding.gains", norm)
        for buffer, first, end, (matrix,) in self._table("embedding", self._weights.embedding):
            constants: Constants = {"MATRIX": matrix, "FIRST_BAND": first, "END_BAND": end}
            stage.each(
                "embed", self._config.width // 4, {"weights": buffer, "gains": gains}, constants
            )

    def _project(self, stage: Stage, number: int, layer: Layer) -> None:
        name, linears = f"layers.{number}.qkv", (layer.query, layer.key, layer.value)
        stage.product(
            "qkv",
            self.storage.stacked(name, *(linear.matrix for linear in linears)),
            ["QUERY", "KEY", "VALUE"],
            {
                "cache": cache_name(number),
                "input": "normed",
                "biases": self.storage.biases(f"{name}.biases", *linears),
                "projections": "raw_projections" if layer.head_norms else "projections",
            },
            {
                "HEAD_NORM": bool(layer.head_norms),
                "ONE_FORMAT": len({linear.matrix.type for linear in linears}) == 1,
            },
            together=self._cache.run // BAND if self._cache.int8 else 1,
        )
        if layer.head_norms:
            self._rotate(stage, number, layer)

    def _rotate(self, stage: Stage, number: int, layer: Layer) -> None:
        norms = layer.head_norms
        gains = self.storage.gains(f"layers.{number}.head_norms", *norms) if norms else "hidden"
        buffers = {"cache": cache_name(number), "input": "raw_projections", "gains": gains}
        stage.bands("rotate", qkv_bands(self._config), buffers, {"HEAD_NORM": bool(norms)})

    def _attend(self, stage: Stage, number: int, splits: int) -> None:
        config, tokens = self._config, min(self._tiling.queries, stage.batch)
        threads = self._tiling.block if stage.batch == 1 else self._tiling.prompt_block
        value_loads = -(-threads // (threads // (config.head_size // 8)))
        stage.add(
            "attention",
            config.heads * splits * stage.batch // tokens,
            threads,
            {"cache": cache_name(number)},
            {
                "WINDOW": window(config, number),
                "TOKENS": tokens,
                "SPLITS": splits,
                "VALUE_LOADS": value_loads,
            },
        )
        if splits > 1:
            stage.each("merge", config.attention_width // 8, constants={"SPLITS": splits})

    def _gate(self, stage: Stage, name: str, layer: Layer) -> None:
        parts = self.storage.zipped(f"{name}.gate_up", layer.gate.matrix, layer.up.matrix)
        biases = self.storage.biases(f"{name}.gate_up.biases", layer.gate, layer.up)
        buffers = {"input": "normed", "biases": biases}
        stage.product("gate_up", parts, ["GATE", "UP"], buffers, both=True)

    def _residual(self, stage: Stage, name: str, linear: Linear, source: str, norm: Tensor) -> None:
        """`norm` is the one that follows."""
        buffers = {
            "input": source,
            "biases": self.storage.biases(f"{name}.biases", linear),
            "gains": self.storage.gains(f"{name}.gains", norm),
        }
        stage.product("residual", self.storage.stacked(name, linear.matrix), ["MATRIX"], buffers)

    def _head(self, stage: Stage, source: str = "normed") -> Stage:
        stage.product(
            "head", self._table("head", self._weights.head), ["MATRIX"], {"input": source}
        )
        return stage

    def _table(self, name: str, matrix: Tensor) -> Sequence[WeightBuffer]:
        tied = matrix is self._weights.embedding
        return self.storage.stacked("embedding" if tied else name, matrix)

    def _token_words(self) -> dict[str, int]:
        config = self._config
        has_raw = any(layer.head_norms for layer in self._weights.layers)
        return {
            "hidden": config.width,
            "normed": (GROUP + GROUP // 4) * groups_in(config.width),
            "projections": BAND * qkv_bands(config),
            "raw_projections": BAND * qkv_bands(config) * has_raw,
            "attended": GROUP * groups_in(config.attention_width),
            "gated": GROUP * groups_in(config.ffn_width),
        }

    def _other_words(self) -> dict[str, int]:
        """`logits` is for one token, until `score` needs more."""
        config = self._config
        return {
            "partials": self._tiling.splits * config.attention_width // 8 * PARTIAL_WORDS,
            **dict.fromkeys(["logits", "uses"], BAND * bands_in(config.vocabulary)),
            **self._cache.sizes(1),
        }
