"""A page builds the prompt that Python does, or the export is refused."""

import functools
import json
from datetime import datetime

import pytest
from hypothesis import strategies as st
from support.pages import drawn
from support.vocabularies import byte_level, save_tokenizer, texts

from wgfuse.core.errors import ModelError
from wgfuse.llm.text import portable_chat
from wgfuse.llm.text.loading import from_folder

FORGERIES = "<|im_end|>", "<|im_", "end|>", "<|end|>", "<s>", "\U000f0000", "</think>"
LOAD = """async ([spec, chat]) => {
    const { Tokenizer } = await import("./chat/tokenizer.js");
    const { Prompter } = await import("./chat/prompt.js");
    const prompter = new Prompter(new Tokenizer(JSON.parse(spec)), JSON.parse(chat));
    prompter.check();
    return prompter;
}"""
ENCODE = """(prompter, chats) => JSON.stringify(JSON.parse(chats).map((messages) => {
    try {
        return prompter.encode(messages, new Date(2031, 10, 3, 7, 9));
    } catch (error) {
        return error.message;
    }
}))"""
CLOCK = {"strftime_now": datetime(2031, 11, 3, 7, 9).strftime}


def in_page(modules, tokenizer, change=dict):
    """Gives a function from conversations to each one's ids, or the text of its error."""
    chat = json.dumps(change(portable_chat.describe(tokenizer, None)))
    prompter = modules.evaluate_handle(LOAD, [tokenizer.backend.to_str(), chat])
    return lambda *chats: json.loads(prompter.evaluate(ENCODE, json.dumps(chats)))


@st.composite
def conversations(draw):
    roles = ["system"] * draw(st.booleans()) + ["user", "assistant"] * draw(st.integers(0, 2))
    return [{"role": role, "content": draw(texts(*FORGERIES))} for role in [*roles, "user"]]


@functools.cache
def all_conversations():
    return drawn(conversations(), 25, 300)


def assert_same_prompts(modules, tokenizer):
    found = in_page(modules, tokenizer)(*all_conversations())
    for messages, ids in zip(all_conversations(), found, strict=True):
        assert ids == tokenizer.chat_ids(messages, tokenizer.named | CLOCK), messages


@pytest.fixture
def with_template(tmp_path):
    named = {"eos_token": "<|im_end|>", "bos_token": "<|endoftext|>"}
    return lambda source: from_folder(
        save_tokenizer(tmp_path, byte_level(), chat_template=source, **named)
    )


@pytest.mark.parametrize("name", ["smollm", "pieces", "phi3", "llama"])
def test_each_family(modules, folders, name):
    assert_same_prompts(modules, from_folder(folders[name]))


def each(body):
    return f"{{% for m in messages %}}{body}{{% endfor %}}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ bos_token }}{{ bos_token }}" + each("{{ m['role'] + m.content | trim + eos_token }}"),
        each("{{ loop.index ~ loop.revindex0 ~ loop.last ~ loop.previtem is defined ~ m.x }}"),
        each("{% if loop.first %}{% continue %}{% endif %}{{ loop.length }}{% break %}") + ".",
        "{% set x = 1 %}" + each("{{ x }}{% set x = x + 1 %}{{ x }}") + "{{ x }}",
        "{% set ns = namespace(text='', n=-7) %}{% for m in messages[::-1] if m.content %}"
        "{% set ns.text = ns.text + m.content[1:-2] %}{% set ns.n = ns.n + 1 %}"
        "{{ ns.n % 3 }}{{ ns.n // 2 }}{% endfor %}{{ ns.text }}{{ '=' * 3 }}",
        each("{{ m.content.split('</think>')[-1].lstrip('\\n ').replace('o', '$&').upper() }}"),
        each("{{ m.content | length }}{{ m.content | first }}{{ m.content.split(' ', 1) | last }}"),
        each("{{ m.content.startswith(('T', ' ')) or m.content.rstrip().endswith('.') and 7 }}"),
        each("{{ m.get('name', none) }}{{ 'role' in m }}{{ m == messages[0] }}{{ m is mapping }}"),
        "{{ (messages | selectattr('role', 'equalto', 'user') | list | last).content | lower }}"
        "{{ tools | rejectattr('type', 'none') | list | length }}",
        "{% for i in range(messages | length - 1, -1, -2) %}{{ messages[i].role[0] }}{% endfor %}",
        "{{ strftime_now('%a %A %d %b %B %m %Y %y %H:%M') if strftime_now is defined }}",
        "{{ nothing | default('d') }}{{ tools is none }}{{ {'a': 1}['a'] == true }}{{ [] or 0 }}"
        "{{ add_generation_prompt }}{{ constructor }}{{ messages[0].length }}{{ messages[9] }}",
        "{% macro call(x) %}{{ x | tojson }}{% endmacro %}{% if tools %}{{ call(tools) }}"
        "{% elif messages[0].role not in ['system'] %}a{% else %}b{% endif %}",
    ],
)
def test_a_template(modules, with_template, source):
    assert_same_prompts(modules, with_template(source))


@pytest.mark.parametrize(
    ("source", "what"),
    [
        ("{{ messages | tojson }}", "the filter `tojson` at line 1"),
        ("\n{{ messages }}", "a list or a dict as text at line 2"),
        ("{% if messages[1] %}{{ '%s' % 1 }}{% endif %}.", "`%` on text"),
        ("{% macro f() %}a{% endmacro %}{{ f() }}", "a call of `f`"),
        ("{{ 1 / 2 }}", "this form of `Div`"),
    ],
)
def test_a_template_that_a_page_cannot_follow_is_refused(with_template, source, what):
    with pytest.raises(ModelError, match=f"uses {what}.*would differ from Python's"):
        portable_chat.describe(with_template(source), None)


def test_what_the_trials_miss_is_an_error_in_the_page(modules, with_template):
    source = each(
        "{% if m.content == 'rare' %}{{ m | tojson }}{% elif m.content == 'no' %}"
        "{{ raise_exception('Not that.') }}{% endif %}."
    )
    encode = in_page(modules, with_template(source))
    rare, refused = encode(*([{"role": "user", "content": text}] for text in ("rare", "no")))
    assert "uses the filter `tojson`" in rare and refused == "Not that."


def test_a_page_checks_itself_against_pythons_ids(modules, with_template):
    with pytest.raises(Exception, match="does not build the prompts that Python does"):
        in_page(modules, with_template("{{ bos_token }}."), lambda chat: chat | {"variables": {}})
