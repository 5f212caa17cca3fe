"""A real model, against transformers and llama.cpp."""

import pydoc_data.topics
import shutil
import subprocess

import numpy as np
import pytest
from support.language import ANSWER, QUESTION, SMOLLM2, expected_logits, worst_error
from support.llm_files import save_gguf

from wgfuse.llm import convert
from wgfuse.llm.formats.opening import open_model
from wgfuse.llm.tensor import Type


def llama_cpp(program, *args):
    assert shutil.which(program), f"These tests need llama.cpp's {program} on PATH."
    command = [program, *map(str, args)]
    return subprocess.run(command, check=True, capture_output=True, text=True, input="").stdout


def in_transformers(folder):
    import torch
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.thorough
def test_logits_and_the_answer(load):
    model, oracle = load(SMOLLM2), in_transformers(open_model(SMOLLM2).folder)
    prompt = model.tokenizer.encode_chat(QUESTION)
    assert worst_error(model.logits(prompt[:32]), expected_logits(oracle, prompt[:32])) < 1e-2

    reply = model.chat(QUESTION)
    assert ("".join(reply), reply.finish_reason, reply.cached_tokens) == (ANSWER, "stop", 32)
    rows = expected_logits(oracle, prompt + reply.token_ids[:-1])[len(prompt) - 1 :]
    assert reply.token_ids == rows.argmax(axis=1).tolist()


def perplexity(oracle, weights, ids):
    """With wgfuse's weights in transformers, which a software adapter would take minutes over."""
    import torch

    def assign(module, tensor):
        module.weight.data = torch.tensor(tensor.floats())

    assign(oracle.lm_head, weights.head)
    assert oracle.lm_head.weight is oracle.model.embed_tokens.weight
    for theirs, ours in zip(oracle.model.layers, weights.layers, strict=True):
        attention, mlp = theirs.self_attn, theirs.mlp
        assign(attention.q_proj, ours.query.matrix)
        assign(attention.k_proj, ours.key.matrix)
        assign(attention.v_proj, ours.value.matrix)
        assign(attention.o_proj, ours.output.matrix)
        assign(mlp.gate_proj, ours.gate.matrix)
        assign(mlp.up_proj, ours.up.matrix)
        assign(mlp.down_proj, ours.down.matrix)
        for projection in (attention.q_proj, attention.k_proj) if weights.paired else ():
            pairs = projection.weight.data.reshape(-1, 32, 2, 576)
            projection.weight.data = pairs.transpose(1, 2).reshape(-1, 576)
    with torch.no_grad():
        return np.exp(oracle(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item())


@pytest.mark.thorough
def test_files_that_llama_cpp_quantised(load, tmp_path):
    stored = open_model(SMOLLM2)
    oracle, whole = in_transformers(stored.folder), tmp_path / "whole.gguf"
    save_gguf(oracle, whole, Type.BF16, tokenizer_folder=stored.folder)
    for kind in "Q4_K_M", "Q4_0":
        llama_cpp("llama-quantize", whole, tmp_path / f"{kind}.gguf", kind)

    model = load(tmp_path / "Q4_K_M.gguf")
    assert "".join(model.chat(QUESTION)) == ANSWER
    assert model.device_bytes < 1.05 * (tmp_path / "Q4_K_M.gguf").stat().st_size + 2**25
    question = "--prompt", QUESTION[0]["content"], "--single-turn", "--jinja", "--temp", 0
    assert ANSWER in llama_cpp("llama-completion", "--model", tmp_path / "Q4_K_M.gguf", *question)

    ids = model.tokenizer.encode(pydoc_data.topics.topics["objects"])[:256]
    ours = perplexity(oracle, convert.quantised(stored.weights, Type.Q4_0), ids)
    theirs = perplexity(oracle, open_model(tmp_path / "Q4_0.gguf").weights, ids)
    assert ours == pytest.approx(theirs, rel=0.02)
    assert theirs < 60  # It would be thousands if the weights were in the wrong places.
