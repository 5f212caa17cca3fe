"""The schedule for small models: one kernel, in which a workgroup does all for one sequence.

Its stages differ only in how many sequences they have room for.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from wgfuse.core.program import BufferSpec, CompiledKernel, Dispatch, Program, Words, stamp
from wgfuse.llm import sequence
from wgfuse.llm.cache import Cache
from wgfuse.llm.config import Config
from wgfuse.llm.faults import FAULTS
from wgfuse.llm.layout import BAND, GROUP, LAYOUTS, bands_in, groups_in, pack
from wgfuse.llm.pages import PAGE
from wgfuse.llm.schedules.constants import model_constants, qkv_bands, window
from wgfuse.llm.shaders import WORKGROUP, Constant, Matrix, build_shader
from wgfuse.llm.tensor import Tensor, Type
from wgfuse.llm.tiling import MAX_THREADS
from wgfuse.llm.weights import Layer, Weights

ROWS = 1, 4, 16, 64, 256, 1024, 4096
MAX_WEIGHTS = 2**25  # A step cannot pause, and one thread takes about a second over so many.
MAX_WORKGROUP_BYTES = 2**14  # Of workgroup memory, by WebGPU's default limits.
SCORES = 512  # Of attention, in workgroup memory at a time.
STEP_FUEL = 128  # What a step costs beside its products.

_MATRICES = {
    "QKV": ("query", "key", "value"),
    **{name.upper(): (name,) for name in ("output", "gate", "up", "down")},
}


def stage_for(rows: int) -> str:
    return f"generate-{min(most for most in ROWS if most >= rows)}"


def unsupported_reason(cache: Cache) -> str | None:
    """Why a model cannot have this schedule."""
    config = cache.config
    if (weights := config.layer_weights + 2 * config.vocabulary * config.width) > MAX_WEIGHTS:
        return f"it has {weights:,} weights, and the most is {MAX_WEIGHTS:,}"
    if (needed := _workgroup_bytes(config)) > MAX_WORKGROUP_BYTES:
        return (
            f"its vectors need {needed:,} bytes of a workgroup's memory, which has "
            f"{MAX_WORKGROUP_BYTES:,}"
        )
    if cache.int8:
        return 'that takes cache="f16"'
    return "it has LongRoPE" if config.rope.long_frequencies else None


def page_words(config: Config) -> int:
    """Of the cache, for all the layers."""
    return PAGE * config.layers * config.kv_heads * config.head_size


def max_tokens(config: Config, binding_words: int) -> int:
    return binding_words // page_words(config) * PAGE


def program(config: Config, weights: Weights, threads: int, rolled: bool) -> Program:
    """RoPE's pairs must be together in `weights`, which are all in the result."""
    arena = _WeightArena()
    alike = {name: _alike(weights.layers, roles) for name, roles in _MATRICES.items()}
    offsets = [
        _add_layer(arena, layer, {name: each[number] for name, each in alike.items()})
        for number, layer in enumerate(weights.layers)
    ]
    layer_quads = arena.quads // config.layers
    norms = (norm for layer in weights.layers for norm in (layer.attention_norm, layer.ffn_norm))
    embedding = arena.matrix([weights.embedding])
    each_thread = GROUP * threads  # The weights in a pass of an inner loop.
    constants = {
        **model_constants(config),
        **offsets[0],
        **_vector_offsets(config),
        "EMBEDDING": embedding,
        "HEAD": embedding if weights.head is weights.embedding else arena.matrix([weights.head]),
        "GAINS": arena.floats([norm.floats()[0] for norm in (*norms, weights.norm)]),
        "LAYERS": config.layers,
        "LAYER_QUADS": layer_quads,
        "WINDOWS": tuple(window(config, layer) for layer in range(config.layers)),
        "HEAD_NORM": bool(weights.layers[0].head_norms),
        "BIASED": any(linear.bias for layer in weights.layers for linear in layer.linears),
        "THREADS": threads,
        "ROLLED": rolled,
        "SCORES": SCORES,
        "LAYER_FUEL": STEP_FUEL + config.layer_weights // config.layers // each_thread,
        "HEAD_FUEL": STEP_FUEL + config.vocabulary * (config.width + 4 * GROUP) // each_thread,
        "STAMP": stamp("generate"),
    }
    shader = build_shader("workgroup/generate", WORKGROUP, constants)
    names = tuple(binding.name for binding in shader.bindings)
    return Program(
        {"generate": CompiledKernel("generate", *shader, threads, tuple(FAULTS.values()))},
        {
            **dict.fromkeys(names, BufferSpec(BAND)),  # They grow with the sequences.
            "batch": BufferSpec(sequence.PAGES),
            "weights": BufferSpec(BAND * arena.quads, np.concatenate(arena.parts)),
        },
        {stage_for(rows): (Dispatch("generate", names, rows * threads),) for rows in ROWS},
    )


class _WeightArena:
    """The one buffer of weights, as WebGPU cannot bind a list of them. Offsets are in quads."""

    def __init__(self) -> None:
        self.parts: list[Words] = []
        self.quads = 0

    def matrix(self, tensors: Sequence[Tensor]) -> Matrix:
        """One above another, and transposed, so that the same words of all bands lie together."""
        kind, columns = tensors[0].type, tensors[0].columns
        packed = (pack(each.read(0, each.rows), kind, each.columns) for each in tensors)
        bands = sum(bands_in(each.rows) for each in tensors)
        words = np.concatenate(list(packed)).reshape(bands, -1, BAND).swapaxes(0, 1)
        start = self._add(words.reshape(-1))
        return Matrix(kind, LAYOUTS[kind].bits, groups_in(columns), start, 0, 1, pitch=bands)

    def floats(self, arrays: Sequence[np.typing.NDArray[np.float32]]) -> int:
        padded = [np.pad(array, (0, -len(array) % BAND)) for array in arrays]
        return self._add(np.concatenate([[], *padded], dtype=np.float32).view(np.uint32))

    def _add(self, words: Words) -> int:
        self.parts.append(words)
        self.quads += len(words) // BAND
        return self.quads - len(words) // BAND


def _add_layer(
    arena: _WeightArena, layer: Layer, matrices: dict[str, list[Tensor]]
) -> dict[str, Constant]:
    offsets: dict[str, Constant] = {name: arena.matrix(each) for name, each in matrices.items()}
    for name, roles in _MATRICES.items():
        offsets[f"{name}_BIASES"] = arena.floats([getattr(layer, role).biases() for role in roles])
    offsets["HEAD_GAINS"] = arena.floats([norm.floats()[0] for norm in layer.head_norms or ()])
    return offsets


def _alike(layers: Sequence[Layer], roles: Sequence[str]) -> list[list[Tensor]]:
    """One piece of code reads them all. If their formats differ, float32 holds each exactly."""
    found = [[getattr(layer, role).matrix for role in roles] for layer in layers]
    if len({matrix.type for matrices in found for matrix in matrices}) == 1:
        return found
    return [[matrix.as_type(Type.F32) for matrix in matrices] for matrices in found]


def _vector_offsets(config: Config) -> dict[str, int]:
    """As in workgroup/layer.wgsl. An input has room for whole groups."""
    normed, attended, gated = (
        GROUP // BAND * groups_in(size)
        for size in (config.width, config.attention_width, config.ffn_width)
    )
    raw = max(qkv_bands(config), attended)
    return {
        "NORMED": 0,
        **dict.fromkeys(["RAW", "ATTENDED", "GATED"], normed),
        "QUERIES": normed + raw,
        "VECTOR_QUADS": normed + max(raw + attended, gated),
    }


def _workgroup_bytes(config: Config) -> int:
    """An upper bound on the kernel's `var<workgroup>`s."""
    sums = max(MAX_THREADS, config.attention_width // BAND)
    quads = _vector_offsets(config)["VECTOR_QUADS"] + sums + config.width // BAND
    words = 2 * sums + config.width // BAND + max(SCORES, config.heads) + MAX_THREADS
    return 16 * quads + 4 * words + 128  # With the small ones, and each rounded up to 16.
