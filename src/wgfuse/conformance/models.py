"""Cases for the kernels of language models and of PyTorch's tensors. Neither needs PyTorch."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.bench import transformer
from wgfuse.conformance.comparing import Mismatch, expect
from wgfuse.llm import convert, invented
from wgfuse.llm.model import Model
from wgfuse.runtime.device import Device
from wgfuse.runtime.runner import Runner
from wgfuse.tensors import reducing
from wgfuse.tensors.dtypes import FLOAT32
from wgfuse.tensors.graph import Graph, Node, Place, Target
from wgfuse.tensors.indices import dense_strides
from wgfuse.tensors.plan import STAGE, Plan
from wgfuse.tensors.scalars import apply, constant, select

TOKENS = 24


@functools.cache
def _right_logits() -> NDArray[np.float64]:
    config = transformer.CONFIG
    weights = convert.paired(invented.stored(config, "f16", transformer.SEED).weights, config)
    return transformer.greedy_logits(config, weights, TOKENS)


def _model(device: Device, **options: Any) -> Model:
    config = transformer.CONFIG
    return Model.random(
        *(config.width, config.heads, config.layers),
        context=config.context,
        dtype="f16",
        seed=transformer.SEED,
        device=device,
        **options,
    )


def _decodes(model: Model) -> None:
    prompt, right = [transformer.PROMPT], _right_logits().argmax(axis=1)
    expect("The greedy reply", list(model.generate_ids(prompt, max_tokens=TOKENS)), right)
    likeliest = np.argsort(_right_logits()[0])[-2:].tolist()
    replies = model.generate_ids_batch([prompt] * 24, max_tokens=1, temperature=9, top_k=2, seed=0)
    if (drawn := {token for (token,) in replies}) != set(likeliest):
        raise Mismatch(f"with top_k=2 it drew {sorted(drawn)}, and should draw {sorted(likeliest)}")


def decoding_in_layers(device: Device) -> None:
    _decodes(_model(device, schedule="layered"))


def decoding_in_one_dispatch(device: Device) -> None:
    _decodes(_model(device, schedule="workgroup"))


def quantised_logits(device: Device) -> None:
    """Weights and a cache of 8 bits move a logit by a few hundredths."""
    model, right = (
        _model(device, schedule="layered", quantize="int8", cache="int8"),
        _right_logits(),
    )
    found = model.logits([transformer.PROMPT, *right.argmax(axis=1)[:-1].tolist()])
    expect("`logits`", found, right, 0.15)


def tensor_kernels(device: Device) -> None:
    """The softmax of a product, of which the negative part is masked with minus infinity."""
    rows, depth, columns = 40, 70, 300
    rng = np.random.default_rng(0)
    given = [rng.normal(0, 0.5, it).astype(np.float32) for it in ((rows, depth), (depth, columns))]
    given[0][3, 5] = math.nan
    graph = Graph(Target(device.info.kind == "gpu", bindings=8, page_words=2**25))
    a, b = (
        Node(
            x.shape, FLOAT32, place=Place(graph.storage("input", x.nbytes), dense_strides(x.shape))
        )
        for x in given
    )
    shape = 1, rows, columns
    product = reducing.multiply(graph, shape, depth, lambda *at: a[at[1:]], lambda *at: b[at[1:]])
    zero, lowest = constant(0, FLOAT32), constant(-math.inf, FLOAT32)
    masked = graph.map(
        shape, lambda at: select(apply("lt", product[at], zero), lowest, product[at])
    )
    top = reducing.reduce(
        graph, "maximum", shape[:2], columns, FLOAT32, lambda at, k: masked[*at, k]
    )
    weights = graph.map(shape, lambda at: apply("exp", apply("sub", masked[at], top[at[:2]])))
    total = reducing.reduce(
        graph, "add", shape[:2], columns, FLOAT32, lambda at, k: weights[*at, k]
    )
    shares = graph.map(shape, lambda at: apply("divide", weights[at], total[at[:2]]))
    graph.export(shares, "output", dense_strides(shape))
    program = Plan(graph).program({}, lambda it: given[it.number].ravel().view(np.uint32))
    (words,) = Runner(device, program).run(STAGE, fetch=["output0"])

    scores = given[0].astype(float) @ given[1]
    right = np.where(scores < 0, 0, np.exp(scores))
    right /= right.sum(axis=1, keepdims=True)
    expect("`softmax`", words.view(np.float32).reshape(right.shape), right, 1e-4 * right)
