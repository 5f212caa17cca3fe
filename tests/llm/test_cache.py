"""Pages: growth, reuse, and replies that take turns."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.language import assert_greedy, tokens

from wgfuse.llm import pages
from wgfuse.llm.engines import paged
from wgfuse.llm.pages import PAGE, Pages, pages_for

EXEMPT = ("advance",)
RANDOM = {"temperature": 1.0, "repetition_penalty": 1.3, "frequency_penalty": 0.5, "stop_ids": []}


def finished(reply):
    "".join(reply)
    return reply


@given(
    st.lists(st.tuples(st.lists(st.integers(0, 1), max_size=6), st.integers(0, 20), st.booleans()))
)
def test_a_page_that_is_reused_holds_the_same_tokens(sequences):
    pool, held, cached = Pages(), {}, []
    for blocks, tail, family in sequences:
        wanted = [token for token in blocks for _ in range(PAGE)] + [7] * tail
        pool.release(cached)
        found = pool.start(wanted, b"long" * family)
        for number, page in enumerate(pool.table):
            assert held[page] == (family, wanted[: PAGE * (number + 1)])
        pool.add(max(pool.size, pages_for(len(wanted))))
        pool.extend(len(wanted))
        assert len(set(pool.table)) == len(pool.table) == pages_for(len(wanted))
        assert set(pool.table) <= set(range(pool.size))
        for number in range(found // PAGE, len(pool.table)):
            held[pool.table[number]] = family, wanted[: PAGE * (number + 1)]
        cached = wanted


def test_the_cache_grows_in_the_middle_of_a_reply(llama, oracle):
    empty = llama.device_bytes
    assert_greedy(llama, oracle, tokens(20), 1)
    short = llama.device_bytes
    assert_greedy(llama, oracle, tokens(240, seed=1), 40)
    assert empty < short < llama.device_bytes


def test_a_later_turn_reuses_the_conversation(load, llama, llama_folder):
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
    prefills = {"gpu": 2, "software": 10}[llama.device.kind]
    assert llama._engines.main.runner.progress == prefills + 1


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


def test_each_turn_of_a_reply_gives_a_token(llama):
    """Else two threads could take turns at the same prompts' last pages for ever."""
    engine, generations = llama._plan(
        [tokens(140, seed=seed) for seed in range(2)], 9, {"stop_ids": []}
    )
    assert all(engine.advance(generation) for generation in generations * 2)


def test_replies_that_take_turns_soon_stop_evicting_one_another(llama, monkeypatch):
    monkeypatch.setattr(paged, "MAX_DECODE_TICKS", 1)
    prefill, positions = llama._engines.main._prefill, []

    def recording(known):
        positions.append(len(llama._engines.main._cached))
        prefill(known)

    monkeypatch.setattr(llama._engines.main, "_prefill", recording)
    replies = [llama.generate_ids(tokens(200, seed=s), max_tokens=7, stop_ids=[]) for s in range(3)]
    assert len(list(zip(*replies, strict=True))) == 7
    assert positions[-9:] == [192] * 9


@pytest.mark.thorough
def test_ctrl_c_at_any_line_leaves_the_model_sound(load, llama_folder, monkeypatch):
    """The cache must grow, reuse some pages and evict others. Each line is tried once."""
    monkeypatch.setattr(paged, "FIRST_PAGES", 2)
    first, second = tokens(20), [*tokens(20), *tokens(12, seed=1)]
    model = load(llama_folder)
    built = model._engines.main

    def both():
        return [
            list(model.generate_ids(each, max_tokens=3, stop_ids=[])) for each in (first, second)
        ]

    expected, tried = both(), set()

    def interrupt(frame, event, _):
        code = frame.f_code
        # Python delivers no signal between a `with` block's end and its exit, but a tracer could.
        if code.co_filename not in (paged.__file__, pages.__file__) or code.co_name in EXEMPT:
            return None
        if event == "line" and (place := (code.co_name, frame.f_lineno)) not in tried:
            tried.add(place)
            raise KeyboardInterrupt
        return interrupt

    while True:
        model._engines.main = paged.PagedEngine(
            built.runner, built._cache, built._batch, built._unsplit, model.context
        )
        list(model.generate_ids(first, max_tokens=1))
        sys.settrace(interrupt)
        try:
            list(model.generate_ids(second, max_tokens=2, stop_ids=[]))
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert both() == expected
    assert len(tried) > 50


def test_an_error_ends_a_reply(llama, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    reply = llama.generate(tokens(40))
    monkeypatch.setattr(llama._engines.main.runner, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        next(reply)
    assert (list(reply), reply.finish_reason) == ([], "cancelled")


def test_closing_a_reply_stops_it_within_its_prompt(llama, monkeypatch):
    reply, prefill = llama.generate(tokens(600)), llama._engines.main._prefill
    monkeypatch.setattr(
        llama._engines.main, "_prefill", lambda known: (prefill(known), reply.close())
    )
    assert (list(reply), reply.finish_reason) == ([], "cancelled")
    assert llama._engines.main.runner.progress == 1
