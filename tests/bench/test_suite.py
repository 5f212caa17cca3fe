import numpy as np
import pytest
from support.effort import rarely
from support.language import expected_logits

from wgfuse.bench import stepwise, transformer
from wgfuse.bench.protocol import PROTOCOL, SIZES
from wgfuse.bench.suite import suite_for
from wgfuse.llm import random_model

EACH_SIZE = [size if size == "quick" else rarely(size) for size in SIZES]

# The sum of each case's expected outputs, and its unfused dispatches. Runs of one protocol are
# compared with one another, so if any of these must change, so must its number.
WORK = {
    (1, "full"): {
        "acrobot": (-19.19344, 500),
        "mountaincar": (-1671.0, 200),
        "backtest": (-1.858846, 1500),
        "nbody": (10.42562, 200),
        "rastrigin": (259028.0, 1),
        "transformer": (10784.0, 1792),
    },
    (1, "quick"): {
        "acrobot": (-21.5767, 100),
        "mountaincar": (-1671.0, 200),
        "backtest": (-0.5613759, 100),
        "nbody": (9.979541, 100),
        "rastrigin": (64622.95, 1),
        "transformer": (2069.0, 224),
    },
}


@pytest.mark.parametrize("size", EACH_SIZE)
def test_a_protocols_work_never_changes(size):
    found = {
        name: (
            pytest.approx(float(case.expected.sum(dtype=float)), rel=1e-5),
            case.unfused.ticks * len(case.unfused.program.stages["work"]),
        )
        for name, case in suite_for(size, size == "quick").cases.items()
    }
    assert WORK[PROTOCOL, size] == found
    cars, returns = (
        SIZES[size].work["mountaincar"],
        suite_for(size, size == "quick").cases["mountaincar"].expected,
    )
    assert cars.total == pytest.approx(-np.resize(returns, cars.rows).sum(), rel=2e-3)


@pytest.mark.parametrize("size", EACH_SIZE)
def test_a_browser_can_run_every_kernel(size):
    for case in suite_for(size, size == "quick").cases.values():
        for variant in case.fused, case.unfused:
            assert max(buffer.words for buffer in variant.program.buffers.values()) <= 2**25
            assert not any(k.variants[0].requires for k in variant.program.kernels.values())


@pytest.mark.parametrize("size", EACH_SIZE)
@pytest.mark.parametrize("name", stepwise.WORKLOADS)
def test_the_steps_add_up_to_the_workload_whatever_the_rounding(name, size):
    """Each step is disturbed by several times as much as float32 would."""
    work, random = SIZES[size].work[name], np.random.default_rng(0)
    workload, case = stepwise.WORKLOADS[name](work), suite_for(size, size == "quick").cases[name]
    found = []
    for inputs in workload.inputs().astype(float):
        state = workload.start(inputs)
        for number in range(work.steps):
            state = workload.step(state, number, inputs, workload.shared)
            state += 3e-7 * random.standard_normal(len(state)) * state * (state != state.round())
        found.append(workload.result(state))
    assert np.abs(np.ravel(found) - case.expected).max() <= case.tolerance / 4
    assert len(set(case.expected)) > len(found) / 2


@pytest.mark.thorough
def test_the_transformers_tokens_are_those_of_transformers_and_never_near_a_tie():
    import torch
    import transformers

    shape = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 2, "vocab_size": 256, "rms_norm_eps": random_model.EPSILON}
    oracle = transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape)).eval()
    weights = random_model.make_model(transformer.CONFIG, "f16", transformer.SEED).weights
    tensors = [weights.embedding]
    for layer in weights.layers:
        tensors += [*(each.matrix for each in layer.linears), layer.attention_norm, layer.ffn_norm]
    for parameter, it in zip(
        oracle.parameters(), [*tensors, weights.norm, weights.head], strict=True
    ):
        parameter.data = torch.tensor(it.floats()).reshape(parameter.shape)

    tokens = suite_for("full", False).cases["transformer"].expected.tolist()
    ids = [transformer.PROMPT, *tokens[:-1]]
    logits, rounded = expected_logits(oracle, ids), expected_logits(oracle, ids, f16_cache=True)
    assert logits.argmax(axis=1).tolist() == tokens and len(set(tokens)) > 40
    second, best = np.sort(logits)[:, -2:].T
    assert (best - second).min() > 10 * np.abs(rounded - logits).max()
