"""Lays a model out as a `Program`: which kernel runs on which buffers, in what order.

It has three stages. A tick of `prefill` takes a batch of known tokens into the cache. `score` does
that and gives their logits too. `decode` takes one token, and samples the next.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wgfuse.core.program import Buffer, Dispatch, Kernel, Program, stamp
from wgfuse.llm import sequence
from wgfuse.llm.cache import Cache, cache_name
from wgfuse.llm.faults import FAULTS
from wgfuse.llm.layout import BAND, GROUP, bands_in, groups_in
from wgfuse.llm.pages import PAGE
from wgfuse.llm.shaders import Constant, Constants, Linked, link
from wgfuse.llm.storage import Part, Storage
from wgfuse.llm.tensor import TYPES, Tensor
from wgfuse.llm.tiling import Tiling
from wgfuse.llm.weights import Layer, Linear, Weights

PARTIAL_WORDS = 12  # Of softmax.wgsl's `Partial`.
THREADS = 64  # Of a workgroup, unless it needs more.
SAMPLE_THREADS = 256


class Step(NamedTuple):
    """A dispatch, for a batch of any size."""

    file: str
    teams: int  # For each tile of tokens. In a kernel that has no teams, each is one thread.
    constants: Mapping[str, Constant] = {}
    buffers: Mapping[str, str] = {}  # For the bindings that are not named after theirs.
    lanes: int = 1
    tiled: bool = False  # Whether a team takes a tile of tokens, and not one.
    threads: int = THREADS


class Schedule:
    def __init__(self, cache: Cache, weights: Weights, tiling: Tiling, binding_words: int) -> None:
        """RoPE's pairs must be together in `weights`."""
        self.storage = Storage(binding_words)
        self.batch = tiling.batch(cache.config)
        self._cache, self._config, self._tiling = cache, cache.config, tiling
        self._kernels: dict[Linked, Kernel] = {}
        self._sizes = self._model_constants()

        norms = [*(layer.attention_norm for layer in weights.layers), weights.norm]
        embedding = self.storage.stacked("embedding", weights.embedding)
        body = self._embed(embedding, norms[0])
        for number, layer in enumerate(weights.layers):
            body += self._attend(number, layer)
            body += self._feed_forward(number, layer, norms[number + 1])
        tied = weights.head is weights.embedding
        parts = embedding if tied else self.storage.stacked("head", weights.head)
        head = self._products("head", parts, ["MATRIX"], self._config.width, {"input": "normed"})
        sample = Step("sample", SAMPLE_THREADS, threads=SAMPLE_THREADS)

        stages = {
            "prefill": self._stage("prefill", body, self.batch),
            "score": self._stage("score", body + head, self.batch),
            "decode": self._stage("decode", [*body, *head, sample], 1),
        }
        sizes = {**self._activations(), **cache.sizes(1)}
        buffers = {**self.storage.buffers, **{name: Buffer(words) for name, words in sizes.items()}}
        kernels = {kernel.name: kernel for kernel in self._kernels.values()}
        self.program = Program(kernels, buffers, stages)

    def _embed(self, parts: Sequence[Part], norm: Tensor) -> list[Step]:
        width, gains = self._config.width, self.storage.gains("embedding.gains", norm)
        return [
            Step(
                "embed",
                width // 4,
                _part_constants(part, ["MATRIX"], width),
                {"weights": part.buffer, "gains": gains},
            )
            for part in parts
        ]

    def _attend(self, number: int, layer: Layer) -> list[Step]:
        name, config, storage = f"layers.{number}", self._config, self.storage
        cache = {"cache": cache_name(number)}
        linears = layer.query, layer.key, layer.value
        steps = self._products(
            "qkv",
            storage.stacked(f"{name}.qkv", *(linear.matrix for linear in linears)),
            ["QUERY", "KEY", "VALUE"],
            config.width,
            {
                **cache,
                "input": "normed",
                "biases": storage.biases(f"{name}.qkv.biases", *linears),
                "projections": "raw_projections" if layer.head_norms else "projections",
            },
            {
                "HEAD_NORM": bool(layer.head_norms),
                "ONE_FORMAT": len({linear.matrix.type for linear in linears}) == 1,
            },
            together=self._cache.run // BAND if self._cache.int8 else 1,
        )
        if layer.head_norms:
            gains = storage.gains(f"{name}.head_norm.gains", *layer.head_norms)
            buffers = {**cache, "input": "raw_projections", "gains": gains}
            bands = {"FIRST_BAND": 0, "END_BAND": self._qkv_bands}
            steps.append(Step("head_norm", self._qkv_bands, bands, buffers))
        width = config.heads * config.head_size
        window = {"WINDOW": min(config.windows[number] or sequence.NO_TOKEN, sequence.NO_TOKEN)}
        return [
            *steps,
            Step("attention", config.heads * self._tiling.splits, window, cache, lanes=THREADS),
            Step("merge", width // 8, window),
            *self._residual(f"{name}.output", layer.output, "attended", layer.ffn_norm),
        ]

    def _feed_forward(self, number: int, layer: Layer, next_norm: Tensor) -> list[Step]:
        name, storage = f"layers.{number}", self.storage
        parts = storage.abreast(f"{name}.gate_up", layer.gate.matrix, layer.up.matrix)
        biases = storage.biases(f"{name}.gate_up.biases", layer.gate, layer.up)
        buffers = {"input": "normed", "biases": biases}
        return [
            *self._products("gate_up", parts, ["GATE", "UP"], self._config.width, buffers),
            *self._residual(f"{name}.down", layer.down, "gated", next_norm),
        ]

    def _residual(self, name: str, linear: Linear, source: str, next_norm: Tensor) -> list[Step]:
        buffers = {
            "input": source,
            "biases": self.storage.biases(f"{name}.biases", linear),
            "gains": self.storage.gains(f"{name}.gains", next_norm),
        }
        parts = self.storage.stacked(name, linear.matrix)
        return self._products("residual", parts, ["MATRIX"], linear.matrix.columns, buffers)

    def _products(
        self,
        file: str,
        parts: Sequence[Part],
        names: Sequence[str],
        columns: int,
        buffers: Mapping[str, str],
        constants: Mapping[str, Constant] = {},
        together: int = 1,
    ) -> list[Step]:
        """A step for each part. Each run of `together` bands must be in one workgroup."""
        lanes = self._tiling.lanes
        constants = {**constants, "NORMED": buffers["input"] == "normed"}
        return [
            Step(
                file,
                part.end - part.first,
                {**constants, **_part_constants(part, names, columns)},
                {**buffers, "weights": part.buffer},
                lanes,
                tiled=True,
                threads=max(THREADS, lanes * together),
            )
            for part in parts
        ]

    def _stage(self, name: str, steps: Sequence[Step], batch: int) -> tuple[Dispatch, ...]:
        dispatches, workgroups = [], 1
        for step in steps:
            tokens = min(self._tiling.tile, batch) if step.tiled else 1
            count = -(-step.teams * step.lanes // step.threads) * (batch // tokens)
            shape = {"THREADS": step.threads, "LANES": step.lanes, "WORKGROUPS": count}
            constants = {**self._sizes, **shape, "BATCH": batch, "TOKENS": tokens}
            linked = link(step.file, {**constants, **step.constants})
            if linked not in self._kernels:  # Layers of one shape and format share their kernels.
                unique = f"{step.file}-{len(self._kernels)}"
                self._kernels[linked] = Kernel(unique, *linked, step.threads)
            buffers = tuple(step.buffers.get(each.name, each.name) for each in linked.bindings)
            dispatches.append(Dispatch(self._kernels[linked].name, buffers, count * step.threads))
            workgroups += count
        return (*dispatches, self._advance(name, workgroups))

    def _advance(self, stage: str, workgroups: int) -> Dispatch:
        name = f"advance-{stage}"
        own = {"STAMP": stamp(name), "TICK_WORKGROUPS": workgroups, "SAMPLES": stage == "decode"}
        linked = link("advance", {**self._sizes, **own, "THREADS": 1, "LANES": 1, "WORKGROUPS": 1})
        self._kernels[linked] = Kernel(name, *linked, 1, tuple(FAULTS.values()))
        return Dispatch(name, tuple(binding.name for binding in linked.bindings), 1)

    @property
    def _qkv_bands(self) -> int:
        return (self._config.heads + 2 * self._config.kv_heads) * self._config.head_size // BAND

    def _model_constants(self) -> Constants:
        config, cache = self._config, self._cache
        return {
            "WIDTH": config.width,
            "HEADS": config.heads,
            "KV_HEADS": config.kv_heads,
            "HEAD_SIZE": config.head_size,
            "VOCABULARY": config.vocabulary,
            "EPSILON": float(config.epsilon),
            "QKV_BANDS": self._qkv_bands,
            "FFN_BANDS": bands_in(config.ffn_width),
            "VOCABULARY_BANDS": bands_in(config.vocabulary),
            "PAGE": PAGE,
            "INT8": cache.int8,
            "RUN": cache.run,
            "SHEET_WORDS": cache.sheet_words,
            "SPLITS": self._tiling.splits,
            "MAX_STOPS": sequence.MAX_STOPS,
            **{kind.name: kind.value for kind in TYPES},
            **{name: number for number, name in enumerate(FAULTS)},
        }

    def _activations(self) -> dict[str, int]:
        """In words. `logits` is for one token, until `score` needs more."""
        config = self._config
        attention = config.heads * config.head_size
        for_each_token = {
            "hidden": config.width,
            "normed": (GROUP + GROUP // 4) * groups_in(config.width),
            "projections": BAND * self._qkv_bands,
            "raw_projections": BAND * self._qkv_bands,
            "partials": self._tiling.splits * attention // 8 * PARTIAL_WORDS,
            "attended": GROUP * groups_in(attention),
            "gated": GROUP * groups_in(config.ffn_width),
        }
        sizes = {name: words * self.batch for name, words in for_each_token.items()}
        return sizes | dict.fromkeys(["logits", "uses"], BAND * bands_in(config.vocabulary))


def _part_constants(part: Part, names: Sequence[str], columns: int) -> Constants:
    return {
        **dict(zip(names, part.matrices, strict=True)),
        "GROUPS": groups_in(columns),
        "FIRST_BAND": part.first,
        "END_BAND": part.end,
    }
