"""The sampling kernel on logits of our choosing, against transformers' processors."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.language import NEAR_TIE, expected_logits, tokens

from wgfuse.core.philox import philox
from wgfuse.llm import sequence
from wgfuse.llm.sampling import Sampling

LENGTH = 5


@pytest.fixture
def draw(load, llama_folder):
    runner = load(llama_folder)._engines.main.runner
    sample = runner.program.stages["decode"][-2]

    def draw(logits, sampling):
        runner.write("sequence", sequence.settings((LENGTH, LENGTH - 1, 1), sampling))
        runner.write("logits", logits.astype(np.float32).view(np.uint32))
        (found,) = runner._executor.submit([sample], 1, runner.buffers, [runner.buffers["tokens"]])
        return found[LENGTH]

    return draw


def probabilities(logits, sampling):
    import torch
    import transformers

    scores = torch.tensor(logits[None], dtype=torch.float64) / sampling.temperature
    if sampling.top_k:
        scores = transformers.TopKLogitsWarper(sampling.top_k)(None, scores)
    if sampling.top_p < 1:
        scores = transformers.TopPLogitsWarper(sampling.top_p)(None, scores)
    return scores.softmax(-1)[0].numpy()


def exponential_draws(seed):
    bits = np.array([philox(quad, LENGTH, 0, 0, seed % 2**32, seed >> 32) for quad in range(75)])
    return -np.log1p(-(bits.ravel() + 0.5) / 2**32)


@settings(max_examples=150)
@given(
    temperature=st.sampled_from([0.01, 0.3, 1.0, 2.5, 100.0]),
    top_k=st.sampled_from([0, 0, 1, 2, 7, 40, 299, 300, 10**12]),
    top_p=st.sampled_from([1.0, 1.0, 0.0, 0.1, 0.5, 0.9, 0.999]),
    spread=st.sampled_from([0.01, 1, 4, 50]),
    centre=st.sampled_from([-100, 0, 20]),
    seed=st.integers(0, 2**64 - 1),
)
def test_the_token_is_that_of_the_gumbel_max_trick(
    draw, temperature, top_k, top_p, spread, centre, seed
):
    logits = np.random.default_rng(seed).normal(centre, spread, 300).astype(np.float32)
    logits += np.float32(np.arange(300) * 1e-4)
    sampling = Sampling(temperature, top_k, top_p, seed=seed)
    assert draw(logits, sampling) == np.argmax(
        probabilities(logits, sampling) / exponential_draws(seed)
    )


@pytest.mark.parametrize("options", [{}, {"top_p": 0.8}])
def test_draws_follow_the_distribution(draw, options):
    logits, count = np.random.default_rng(0).normal(0, 2, 300), 1000
    expected = count * probabilities(logits, Sampling(0.7, **options))
    drawn = [draw(logits, Sampling(0.7, seed=seed, **options)) for seed in range(count)]
    found = np.bincount(drawn, minlength=300)
    assert set(drawn) <= set(np.flatnonzero(expected))
    common = expected >= 5
    assert found[common].all()
    cells = [np.append(each[common], each[~common].sum() + 1) for each in (found, expected)]
    assert stats.chisquare(*cells).pvalue > 0.001


def test_ties(draw):
    logits = np.zeros(300)
    logits[[299, 40, 131]] = 1
    assert draw(logits, Sampling()) == draw(logits, Sampling(temperature=1e-30)) == 40
    assert {draw(logits, Sampling(1, top_k=2, seed=seed)) for seed in range(40)} == {40, 131, 299}


@pytest.mark.parametrize(
    "options",
    [{"repetition_penalty": 1.8}, {"repetition_penalty": 0.5, "frequency_penalty": 0.4}]
    + [{"presence_penalty": -2.0, "frequency_penalty": 0.7}],
)
def test_penalties(llama, oracle, options):
    import torch
    import transformers

    prompt = tokens(90)
    made = list(llama.generate_ids(prompt, max_tokens=40, stop_ids=[], **options))
    assert made != list(llama.generate_ids(prompt, max_tokens=40, stop_ids=[]))
    repetition = transformers.RepetitionPenaltyLogitsProcessor(
        options.get("repetition_penalty", 1.0)
    )
    for step, row in enumerate(expected_logits(oracle, prompt + made[:-1])[89:]):
        row = repetition(torch.tensor([prompt + made[:step]]), torch.tensor(row[None]))[0].numpy()
        times = np.bincount(made[:step], minlength=300) if step else np.zeros(300)
        row -= options.get("frequency_penalty", 0) * times
        row -= options.get("presence_penalty", 0) * (times > 0)
        assert row.max() - row[made[step]] < NEAR_TIE


def test_a_seed_repeats_a_reply_and_no_seed_does_not(llama):
    def reply(**options):
        return list(llama.generate_ids([5], max_tokens=20, temperature=1, stop_ids=[], **options))

    assert reply(seed=1) == reply(seed=np.int64(1)) != reply(seed=2)
    assert reply(seed=-1) == reply(seed=2**64 - 1)
    assert reply() != reply()
