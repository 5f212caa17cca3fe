"""Cases for the kernels of language models."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgfuse.bench import transformer
from wgfuse.conformance.comparing import Mismatch, expect
from wgfuse.llm import convert, random_model
from wgfuse.llm.model import Model
from wgfuse.runtime.device import Device

TOKENS = 24


@functools.cache
def _right_logits() -> NDArray[np.float64]:
    config = transformer.CONFIG
    weights = convert.paired(
        random_model.make_model(config, "f16", transformer.SEED).weights, config
    )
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


CASES = {
    "language model: in layers": decoding_in_layers,
    "language model: in one dispatch": decoding_in_one_dispatch,
    "language model: quantised": quantised_logits,
}
