"""A small Llama's greedy generation: in one dispatch, and by the layered schedule.

Both have the same weights and a KV cache, and choose each token on the GPU.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wgfuse.bench.case import WORK, BenchmarkCase, CaseVariant
from wgfuse.core.program import BufferSpec, Program, Words
from wgfuse.llm import convert, random_model, sequence
from wgfuse.llm.cache import Cache
from wgfuse.llm.config import Config
from wgfuse.llm.engines.workgroup import TOKENS, row_words
from wgfuse.llm.pages import PAGE, pages_for
from wgfuse.llm.portable import BINDING_WORDS, TILINGS
from wgfuse.llm.sampling import Sampling
from wgfuse.llm.schedules import workgroup
from wgfuse.llm.schedules.layered import Layered
from wgfuse.llm.tensor import Tensor
from wgfuse.llm.tiling import Tiling
from wgfuse.llm.weights import Weights

CONFIG = random_model.make_config(64, 2, 2, None, None, vocab_size=256, context=256)
SEED = 640  # Its best logit always leads by far more than any GPU's rounding could undo.
PROMPT = 1  # The one token.


def case_of(tokens: int, software: bool) -> BenchmarkCase:
    weights = convert.paired(random_model.make_model(CONFIG, "f16", SEED).weights, CONFIG)
    tiling = TILINGS["software" if software else "hardware"]
    expected = np.argmax(greedy_logits(CONFIG, weights, tokens), axis=1).astype(np.uint32)
    cache = Cache(CONFIG, int8=False)
    given = cache, weights, tiling, tokens
    return BenchmarkCase(_one_dispatch(*given), _layered(*given), expected, tolerance=0.0)


def _one_dispatch(cache: Cache, weights: Weights, tiling: Tiling, tokens: int) -> CaseVariant:
    program = workgroup.program(CONFIG, weights, tiling.row_threads, tiling.rolls(CONFIG))
    pages = pages_for(tokens)
    row = np.array([1, 0, tokens, 0, PROMPT], np.uint32)  # Length, position, end, step and token.
    buffers = {
        "batch": _holding(sequence.settings((1, pages, sequence.NO_TOKEN), Sampling())),
        "rope": _holding(cache.rope(0, pages * PAGE, long=False)),
        **{name: BufferSpec(words) for name, words in row_words(CONFIG, pages).items()},
    }
    program = _only(workgroup.stage_for(1), program, buffers)
    return CaseVariant(program, 1, ("rows", TOKENS + 1, tokens), {"rows": row})


def _layered(cache: Cache, weights: Weights, tiling: Tiling, tokens: int) -> CaseVariant:
    schedule, pages = Layered(cache, weights, tiling, BINDING_WORDS), pages_for(tokens)
    buffers = {name: BufferSpec(words) for name, words in cache.sizes(pages).items()}
    matrices: dict[str, Words] = {}
    for name, offset, words in schedule.storage.contents():
        empty = np.zeros(schedule.program.buffers[name].words, np.uint32)
        matrices.setdefault(name, empty)[offset : offset + len(words)] = words
    buffers |= {name: _holding(words) for name, words in matrices.items()}
    start = np.append(sequence.settings((1, 0, 0), Sampling()), range(pages)).astype(np.uint32)
    buffers["tokens"] = replace(buffers["tokens"], data=np.array([PROMPT], np.uint32))
    buffers["rope"] = _holding(cache.rope(0, pages * PAGE, long=False))
    program = _only("decode", schedule.program, buffers)
    return CaseVariant(program, tokens, ("tokens", 1, tokens), {"sequence": start})


def _holding(words: Words) -> BufferSpec:
    return BufferSpec(len(words), words)


def _only(stage: str, program: Program, buffers: dict[str, BufferSpec]) -> Program:
    """A software adapter would take a long time to compile the other stages' kernels."""
    dispatches = program.stages[stage]
    kernels = {each.kernel: program.kernels[each.kernel] for each in dispatches}
    return Program(kernels, {**program.buffers, **buffers}, {WORK: dispatches})


def greedy_logits(config: Config, weights: Weights, tokens: int) -> NDArray[np.float64]:
    """What each token is chosen from, by NumPy in float64. RoPE's pairs must be together."""
    floats: dict[Tensor, NDArray[np.float64]] = {}

    def of(tensor: Tensor) -> NDArray[np.float64]:
        if tensor not in floats:
            floats[tensor] = tensor.floats().astype(np.float64)
        return floats[tensor]

    def normed(x: NDArray[np.float64], gain: Tensor) -> NDArray[np.float64]:
        result: NDArray[np.float64] = of(gain)[0] * x / np.sqrt(x @ x / len(x) + config.epsilon)
        return result

    heads, size = config.heads, config.head_size
    keys, values = np.zeros((2, config.layers, heads, tokens, size))
    found, token = [], PROMPT
    for position in range(tokens):
        x = of(weights.embedding)[token]
        turn = np.exp(1j * position * np.array(config.rope.frequencies))
        for layer, k, v in zip(weights.layers, keys, values, strict=True):
            h = normed(x, layer.attention_norm)
            query, key, v[:, position] = (
                (of(each.matrix) @ h).reshape(heads, size) for each in layer.linears[:3]
            )
            query, k[:, position] = ((it.view(complex) * turn).view(float) for it in (query, key))
            scores = k[:, : position + 1] @ query[..., None] / np.sqrt(size)
            shares = np.exp(scores - scores.max(axis=1, keepdims=True))
            attended = (shares * v[:, : position + 1]).sum(axis=1) / shares.sum(axis=1)
            x = x + of(layer.output.matrix) @ attended.ravel()
            h = normed(x, layer.ffn_norm)
            gate, up = of(layer.gate.matrix) @ h, of(layer.up.matrix) @ h
            x = x + of(layer.down.matrix) @ (gate / (1 + np.exp(-gate)) * up)
        found.append(of(weights.head) @ normed(x, weights.norm))
        token = int(np.argmax(found[-1]))
    return np.array(found)
