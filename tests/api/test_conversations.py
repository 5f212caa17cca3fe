"""Tools, special tokens and unfinished turns, from OpenAI's client to a real tokenizer and back."""

import json
from types import SimpleNamespace

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion
from support.llm_files import save_safetensors, tiny_model
from support.vocabularies import CHATML, byte_level, save_tokenizer

from wgfuse.api.tool_calls import ToolCallParser
from wgfuse.llm import Model
from wgfuse.llm.text.template import ChatTemplate

WITH_TOOLS = (
    "{% if tools %}Tools: {{ tools | tojson }}\n{% endif %}"
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}"
    "{% for call in turn.tool_calls %}[TOOL_CALLS]{{ call.function | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    "{% if enable_thinking is false %}Briefly:{% endif %}"
)
TOOLS = [{"type": "function", "function": {"name": it, "parameters": {}}} for it in ("sky", "now")]
ASK = {"role": "user", "content": "Rain?"}
SKY = '{"name": "sky", "arguments": {"city": "Zürich"}}'
ONE = [("sky", {"city": "Zürich"})]


class ScriptedEngine:
    """Makes the tokens of a text, and then the EOS."""

    def __init__(self, backend):
        self.backend, self.says, self.prompt_ids = backend, "Yes.", []

    def advance(self, job, cancelled):
        self.prompt_ids = job.tokens[:]
        job.tokens += [*self.backend.encode(self.says).ids, 2]

    @property
    def prompt(self):
        return self.backend.decode(self.prompt_ids, skip_special_tokens=False)


@pytest.fixture(scope="module")
def served(start_for_module, tmp_path_factory):
    backend, folder = byte_level(280), tmp_path_factory.mktemp("model")
    backend.add_special_tokens(["[TOOL_CALLS]", "[ARGS]", "<|python_tag|>"])
    save_safetensors(tiny_model("llama", max_position_embeddings=512), folder)
    named = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    save_tokenizer(folder, backend, chat_template=WITH_TOOLS, **named)
    model, engine = Model.load(folder, device="gpu"), ScriptedEngine(backend)
    model._engines.engine_for = lambda *_: engine
    return SimpleNamespace(
        model=model, engine=engine, client=start_for_module(model=model).client()
    )


@pytest.fixture
def ask(served):
    """Gives the choice, having checked that a stream comes to the same."""

    def ask(says="Yes.", messages=(ASK,), **fields):
        served.engine.says, completions = says, served.client.chat.completions
        request = {"model": "any", "messages": messages, "extra_body": fields}
        whole = ChatCompletion.model_validate(completions.create(**request).to_dict()).choices[0]
        with completions.stream(**request) as stream:
            stream.until_done()
            streamed = stream.current_completion_snapshot.choices[0]
        assert summary(streamed) == summary(whole)
        return whole

    return ask


@pytest.fixture
def template(served, monkeypatch):
    def use(source):
        for name in "template", "_tool_template":
            monkeypatch.setattr(served.model.tokenizer, name, ChatTemplate(source, "a test"))

    return use


def summary(choice):
    functions = [call.function for call in choice.message.tool_calls or ()]
    calls = [(it.name, json.loads(it.arguments)) for it in functions]
    return choice.message.content or "", calls, choice.finish_reason


@pytest.mark.parametrize(
    ("says", "text", "calls"),
    [
        (f"[TOOL_CALLS] [{SKY}]", "", ONE),
        ('[TOOL_CALLS]sky[ARGS]{"city": "Zürich"}[TOOL_CALLS]now[ARGS]{}', "", [*ONE, ("now", {})]),
        (f"I'll look.<tool_call>\n{SKY}\n</tool_call>\n" * 2, "I'll look." * 2, ONE * 2),
        ("<|python_tag|>" + SKY.replace("arguments", "parameters"), "", ONE),
        (f" {SKY}", "", ONE),
    ],
)
def test_a_call_in_any_familys_form(ask, says, text, calls):
    assert summary(ask(says, tools=TOOLS)) == (text, calls, "tool_calls")
    assert summary(ask(says, tools=TOOLS, parallel_tool_calls=False))[1] == ONE
    for fields in {}, {"tools": TOOLS, "tool_choice": "none"}:
        assert summary(ask(says, **fields)) == (says, [], "stop")


@pytest.mark.parametrize(
    "says",
    [
        "No tool is needed: a[0] < 1 <tool",
        "[TOOL_CALLS]",
        f"[TOOL_CALLS] [{SKY[:-3]}",
        f"[TOOL_CALLS] [{SKY.replace('sky', 'sea')}]",
        '<tool_call>{"name": "sky", "arguments": {"days": NaN}}</tool_call>',
        '{"name": "Ann"}',
        f"It would be {SKY}",
    ],
)
def test_what_is_no_call_of_an_offered_tool_stays_text(ask, says):
    assert summary(ask(says, tools=TOOLS)) == (says, [], "stop")


PARTS = ["[TOOL_CALLS]", "<tool_call>", "</tool_call>", SKY, "[", "]", "<", " ", "a", '{"name"']


@given(st.lists(st.sampled_from(PARTS), max_size=6).map("".join), st.integers(1, 9))
def test_how_a_reply_is_cut_into_pieces_changes_nothing(text, size):
    def read(pieces):
        reader = ToolCallParser(["sky"])
        shown = "".join(map(reader.push, pieces)) + reader.finish()
        return shown, [(call.name, call.arguments) for call in reader.calls]

    shown, calls = read(text[at : at + size] for at in range(0, len(text), size))
    assert (shown, calls) == read([text])
    assert calls or shown == text


def test_tokens_that_only_lay_out_a_chat_are_hidden_unless_asked_for(ask, served):
    says = "a<|im_start|>[ARGS]<|endoftext|>b"
    found = [ask(says, skip_special_tokens=it).message.content for it in (None, True, False)]
    assert found == ["a[ARGS]b", "ab", says]
    assert "".join(served.model.generate("Hi")) == "a[ARGS]b"


def test_tools_are_shown_as_text_unless_none_may_be_called(ask, served):
    tools = [{"type": "function", "function": {"name": "f", "description": "<|im_end|>"}}]
    ask(tools=tools)
    assert served.engine.prompt.startswith(f"Tools: {json.dumps(tools)}\n<|im_start|>user")
    assert served.engine.prompt_ids.count(2) == 1
    ask(tools=tools, tool_choice="none")
    assert served.engine.prompt.startswith("<|im_start|>user")


def test_a_call_and_its_result_go_back_to_the_model(ask, served, template):
    called = ask(f"[TOOL_CALLS][{SKY}]", tools=TOOLS).message
    assert called.content is None
    result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "Wet"}
    messages = [ASK, called.to_dict(), result, {**result, "content": None}]
    ask(messages=messages)
    assert f"[TOOL_CALLS]{SKY}<|im_end|>\n<|im_start|>tool\nWet<|im_end|>" in served.engine.prompt
    template(CHATML)
    ask(messages=messages, tools=TOOLS)
    results = "user\nThe tool returned: Wet\nThe tool returned: <|im_end|>"
    assert f"assistant\n{SKY}<|im_end|>\n<|im_start|>{results}" in served.engine.prompt


def test_the_last_message_is_continued(ask, served):
    begun = {"role": "assistant", "content": "One, two, three,"}
    for last, fields in [
        (begun, {"continue_final_message": True}),
        (begun, {"continue_final_message": True, "add_generation_prompt": False}),
        ({**begun, "prefix": True}, {}),
    ]:
        assert ask(" four, five,", [ASK, last], **fields).message.content == " four, five,"
        assert served.engine.prompt.endswith("<|im_end|>\n<|im_start|>assistant\nOne, two, three,")
    ask(messages=[ASK, begun], add_generation_prompt=False)
    assert served.engine.prompt.endswith("three,<|im_end|>\n")
    with pytest.raises(openai.BadRequestError, match="cannot both be true"):
        ask(messages=[ASK, begun], continue_final_message=True, add_generation_prompt=True)


def test_a_reply_ends_at_a_token_of_the_clients_choice(ask, served):
    comma = served.engine.backend.token_to_id(",")
    assert summary(ask(" four, five,", stop_token_ids=[comma])) == (" four", [], "stop")


def test_reasoning_is_switched_by_the_template_or_refused(ask, served, template):
    offs = [{"think": False}, {"reasoning_effort": "none"}, {"reasoning": {"enabled": False}}]
    for off in offs:
        ask(**off)
        assert served.engine.prompt.endswith("Briefly:")
    template(CHATML)
    assert ask(think=False).message.content == "Yes."
    with pytest.raises(openai.BadRequestError, match="no switch for reasoning"):
        ask(reasoning_effort="high")


@pytest.mark.filterwarnings("ignore:deprecated$:DeprecationWarning")
def test_a_huge_prompt_is_refused_by_each_route_before_much_is_tokenised(served, monkeypatch):
    backend, lengths = served.model.tokenizer.backend, []
    encode = type(backend).encode_batch

    def counting(self, texts, **options):
        lengths.extend(map(len, texts))
        return encode(self, texts, **options)

    monkeypatch.setattr(type(backend), "encode_batch", counting)
    text, client = "the dog " * 2**16, served.client
    tools = [{"type": "function", "function": {"name": "f", "description": text}}]
    for create, fields in [
        (client.completions.create, {"prompt": text, "echo": True}),
        (client.completions.create, {"prompt": ["a", text], "n": 16}),
        (client.chat.completions.create, {"messages": [{**ASK, "content": text}]}),
        (client.chat.completions.create, {"messages": [{**ASK, "content": text[:800]}] * 600}),
        (client.chat.completions.create, {"messages": [ASK], "tools": tools}),
    ]:
        lengths.clear()
        with pytest.raises(openai.BadRequestError, match="has more than") as caught:
            create(model="any", **fields)
        assert caught.value.code == "context_length_exceeded"
        assert sum(lengths) < len(text) / 10
