"""A prompt that is far too long is refused early, and none that fits ever is."""

import itertools

import numpy as np
import pytest
from support.vocabularies import CORPUS

from wgfuse.llm import ContextError, Model
from wgfuse.llm.text.length import PIECE


@pytest.mark.parametrize("name", ["smollm", "phi3"])
@pytest.mark.parametrize("unit", [" ", "-", " understanding", "<|endoftext|>", " ".join(CORPUS)])
def test_a_text_that_just_fits_is_taken(loaded, name, unit):
    tokenizer, text = loaded[name], unit * (3 * PIECE // len(unit))
    ids = tokenizer.encode(text)
    assert tokenizer.encode(text, context=len(ids)) == ids
    with pytest.raises(ContextError, match="has more than"):
        tokenizer.encode(text * 100, context=len(ids))


def test_token_ids_are_read_only_until_the_context_is_full():
    model = Model.random(d_model=16, n_heads=1, n_layers=1, context=32, device="gpu")
    for call in model.generate, model.generate_ids, model.logits:
        with pytest.raises(ContextError, match="at least 3"):
            call(itertools.repeat(1))
        with pytest.raises(ContextError, match="1,000,000,000 tokens"):
            call(np.broadcast_to(1, 10**9))
    with pytest.raises(ContextError, match="At index 1 of `prompts`: The prompt has more than 32"):
        model.generate_batch(["a", "a" * 10**6])
