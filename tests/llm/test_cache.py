"""Pages: growth, reuse, and replies that take turns."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.language import assert_greedy, load, tokens

from wgfuse.llm.pages import PAGE, Pages, pages_for

RANDOM = {"temperature": 1.0, "repetition_penalty": 1.3, "frequency_penalty": 0.5, "stop_ids": []}


def finished(reply):
    "".join(reply)
    return reply


@given(
    st.lists(st.tuples(st.lists(st.integers(0, 1), max_size=6), st.integers(0, 20), st.booleans()))
)
def test_a_page_that_is_reused_holds_the_same_tokens(sequences):
    pages, held, cached = Pages(), {}, []
    for blocks, tail, family in sequences:
        wanted = [token for token in blocks for _ in range(PAGE)] + [7] * tail
        pages.release(cached)
        found = pages.start(wanted, b"long" * family)
        for number, page in enumerate(pages.table):
            assert held[page] == (family, wanted[: PAGE * (number + 1)])
        pages.add(max(pages.size, pages_for(len(wanted))))
        pages.extend(len(wanted))
        assert len(set(pages.table)) == len(pages.table) == pages_for(len(wanted))
        assert set(pages.table) <= set(range(pages.size))
        for number in range(found // PAGE, len(pages.table)):
            held[pages.table[number]] = family, wanted[: PAGE * (number + 1)]
        cached = wanted


def test_the_cache_grows_in_the_middle_of_a_reply(llama, oracle):
    empty = llama.device_bytes
    assert_greedy(llama, oracle, tokens(20), 1)
    short = llama.device_bytes
    assert_greedy(llama, oracle, tokens(240, seed=1), 40)
    assert empty < short < llama.device_bytes


def test_a_later_turn_reuses_the_conversation(llama, llama_folder):
    messages = [{"role": "user", "content": "Tell me about the weather, and about the tides."}]
    first = finished(llama.chat(messages, max_tokens=5))
    finished(llama.generate(tokens(50), max_tokens=2))  # Another conversation comes between.
    messages += [{"role": "assistant", "content": first.text}, {"role": "user", "content": "Why?"}]
    second, fresh = (finished(m.chat(messages, max_tokens=20)) for m in (llama, load(llama_folder)))
    assert first.cached_tokens == fresh.cached_tokens == 0
    assert second.cached_tokens >= first.prompt_tokens // PAGE * PAGE > 0
    assert second.token_ids == fresh.token_ids


def test_only_a_common_prefix_is_reused(llama, oracle):
    prompt = tokens(64)
    made = assert_greedy(llama, oracle, prompt, 20)
    for changed, reused in [
        (prompt + made, 80),
        (prompt, 48),
        ([*prompt[:20], 1, *prompt[21:]], 16),
    ]:
        assert finished(llama.generate(changed, max_tokens=1)).cached_tokens == reused
        assert_greedy(llama, oracle, changed, 6)


def test_a_prompt_goes_in_batches(llama):
    list(llama.generate_ids(tokens(301), max_tokens=1))
    assert llama._engine.runner.progress == 3 + 1


def test_replies_may_take_turns_even_if_they_evict_one_another(llama):
    def start(seed):
        return llama.generate_ids(tokens(130, seed=seed), max_tokens=12, seed=seed, **RANDOM)

    alone = [list(start(seed)) for seed in range(3)]
    in_turn = []
    for three in zip(*map(start, range(3)), strict=True):
        in_turn.append(three)
        llama.logits([1, 2, 3])
    assert in_turn == list(zip(*alone, strict=True))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda seed: list(start(seed)), range(3))) == alone


@pytest.mark.parametrize("submit", [0, 1, 3])
def test_a_reply_goes_on_after_ctrl_c(llama, llama_folder, monkeypatch, submit):
    options = {"max_tokens": 20, "seed": 3, **RANDOM}
    expected = finished(load(llama_folder).generate(tokens(40), **options))
    executor, calls = llama._engine.runner._executor, iter(range(100))
    real = executor.submit

    def interrupted(*args):
        result = real(*args)
        if next(calls) == submit:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(executor, "submit", interrupted)
    reply = llama.generate(tokens(40), **options)
    with pytest.raises(KeyboardInterrupt):
        finished(reply)
    assert finished(reply).text == expected.text


def test_closing_a_reply_stops_it_within_its_prompt(llama, monkeypatch):
    reply, advance = llama.generate(tokens(600)), llama._engine.advance
    monkeypatch.setattr(llama._engine, "advance", lambda job: (advance(job), reply.close()))
    assert (list(reply), reply.finish_reason) == ([], "cancelled")
    assert llama._engine.runner.progress == 1
