"""The workgroup schedule's rows: batches, slices, reuse and faults."""

import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.language import assert_greedy, small, tokens
from support.llm_files import save_safetensors

from wgfuse import DeviceError
from wgfuse.core.errors import OutOfMemory
from wgfuse.llm import ContextError, ModelError
from wgfuse.llm.engines import workgroup

RANDOM = {"temperature": 1.0, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.3, "stop_ids": []}


@pytest.fixture
def rows(load, llama_folder):
    return load(llama_folder, schedule="workgroup")


def alone(model, prompts, seed, **options):
    return [
        list(model.generate_ids(prompt, seed=seed + row, **options))
        for row, prompt in enumerate(prompts)
    ]


def test_both_schedules_sample_the_same_batch(rows, llama):
    """A row's seed carries into its high word, and wraps."""
    prompts = [tokens(count, seed=count) for count in (1, 17, 3)]
    for seed in 2**32 - 2, 2**64 - 1:
        options = {"max_tokens": 9, "seed": seed, "frequency_penalty": 0.5, **RANDOM}
        expected = alone(llama, prompts, **options)
        assert rows.generate_ids_batch(prompts, **options) == expected
        assert llama.generate_ids_batch(prompts, **options) == expected


def test_any_series_of_batches_gives_what_each_prompt_gives_alone(load, rows, llama_folder):
    other = load(llama_folder, schedule="workgroup")

    @examples(12, 100)
    @given(
        st.lists(st.integers(1, 36), max_size=6),
        st.integers(0, 20),
        st.sampled_from([0, 10, 40]),  # A device knows only 16 stop tokens.
    )
    def check(lengths, count, stops):
        prompts = [tokens(length, seed=length % 2) for length in lengths]
        options = {**RANDOM, "max_tokens": count, "seed": 3, "stop_ids": range(stops)}
        expected = alone(other, prompts, **options)
        assert rows.generate_ids_batch(prompts, **options) == expected
        assert alone(rows, prompts[:1], **options) == expected[:1]

    check()


def test_replies_of_a_batch(rows):
    prompts, options = ["The tide", "Rain"], {"max_tokens": 12, **RANDOM}
    stop = "".join(rows.generate(prompts[0], seed=0, **options))[5:7]
    found = rows.generate_batch(prompts, seed=0, stop=stop, **options)
    for row, reply in enumerate(found):
        single = rows.generate(prompts[row], seed=row, stop=stop, **options)
        assert (reply.text, reply.finish_reason) == ("".join(single), single.finish_reason)
    assert found[0].finish_reason == "stop"
    assert rows.generate_batch([]) == []


def test_a_batch_too_large_for_the_device_goes_in_waves(rows, monkeypatch):
    prompts, options = np.arange(22).reshape(11, 2), {"max_tokens": 4, "seed": 1, **RANDOM}
    expected, runner = alone(rows, prompts, **options), rows._engines.main.runner
    grow, most = runner.grow, 3 * runner.buffers["cache"].words

    def scarce(name, words):
        if name == "cache" and words > most:
            raise OutOfMemory("It is full.")
        grow(name, words)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "grow", scarce)
        assert rows.generate_ids_batch(prompts, **options) == expected
    monkeypatch.setattr(workgroup, "MAX_CACHE_WORDS", most)
    assert rows.generate_ids_batch(prompts, **options) == expected
    assert runner.buffers["cache"].words <= most


def test_a_generation_is_one_dispatch_or_as_many_slices_as_it_takes(
    load, llama_folder, monkeypatch
):
    def run(count):
        model = load(llama_folder, schedule="workgroup")
        made = model.generate_ids_batch([[5], [6, 7]], max_tokens=count, seed=2, **RANDOM)
        return made, model._engines.main.runner

    assert run(2)[1].dispatches == 1
    whole, runner = run(40)
    assert runner.dispatches == 1 or runner.device.info.kind == "software"
    monkeypatch.setattr(runner.device, "max_fuel", 1)  # So it pauses after every step.
    sliced, runner = run(40)
    assert sliced == whole and runner.dispatches >= 3 * 40


def test_a_long_reply_grows_its_cache_and_a_later_turn_reuses_it(rows, oracle):
    prompt = tokens(5)
    longer = prompt + assert_greedy(rows, oracle, prompt, 300)
    for again, reused in (longer, 304), ([*longer[:40], 1, 2], 32), ([1], 0):
        reply = rows.generate(again, max_tokens=2, stop_ids=[])
        "".join(reply)
        assert reply.cached_tokens == reused
        assert reply.token_ids == assert_greedy(rows, oracle, again, 2)


def test_replies_may_take_turns(rows):
    rows._engines.main._chunk_tokens = 3
    prompts, options = [tokens(4), tokens(7, seed=1)], {"max_tokens": 10, **RANDOM}
    replies = (rows.generate_ids(each, seed=row, **options) for row, each in enumerate(prompts))
    in_turn = list(zip(*replies, strict=True))
    assert in_turn == list(zip(*alone(rows, prompts, 0, **options), strict=True))


def test_a_fault_in_one_row_raises_and_leaves_the_model_sound(load, tmp_path):
    oracle = small()
    oracle.model.embed_tokens.weight[0, 5] = math.nan
    model = load(save_safetensors(oracle, tmp_path), schedule="workgroup")
    with pytest.raises(ModelError, match="not finite"):
        model.generate_ids_batch([[4], [5, 6, 0], [7]], max_tokens=30)
    assert_greedy(model, oracle, tokens(4), 3)


@pytest.mark.parametrize("loss", ["the dispatch", "a workgroup"])
def test_work_that_the_driver_dropped(loss, rows, oracle, monkeypatch):
    device = rows._engines.main.runner.device
    route = device.queue.submitter

    def lossy(steps, copies, staging):
        fewer = [step._replace(width=2) for step in steps if loss == "a workgroup"]
        return route(fewer, copies, staging)

    with monkeypatch.context() as patch:
        patch.setattr(device.queue, "submitter", lossy)
        with pytest.raises(DeviceError, match="so there is no result"):
            rows.generate_ids_batch([[4], [5], [6]], max_tokens=3)
    assert_greedy(rows, oracle, tokens(4), 3)


@pytest.mark.parametrize(
    ("prompts", "error", "message"),
    [
        ("Hi", TypeError, "`prompts` must be a list of prompts, not str. For one, use `generate`."),
        ([1, 2], TypeError, "At index 0 of `prompts`: `prompt` must be token ids, not int."),
        (["Hi", ""], ValueError, "At index 1 of `prompts`: The prompt is empty."),
        ([[1], [1] * 1024], ContextError, "At index 1 of `prompts`: The prompt has 1,024 tokens"),
    ],
)
def test_a_bad_batch_is_refused(llama, prompts, error, message):
    with pytest.raises(error, match=re.escape(message)):
        llama.generate_batch(prompts)
