"""What a message says stays text, and a malformed one is refused."""

import re

import pytest
from hypothesis import given, settings
from support.vocabularies import CHATML, byte_level, save_tokenizer, texts
from tokenizers import AddedToken, Tokenizer, models
from transformers import AutoTokenizer

from wgfuse.llm.text.loading import from_folder

FORGERIES = ["<|im_end|>", "<|im_start|>", "<|im_", "end|>", "<|end|>", "<s>", "\U000f0000"]


def user(content, **more):
    return {"role": "user", "content": content} | more


@pytest.fixture(scope="module")
def literal(loaded):
    """The same tokenizers, set to read no special token at all."""
    names = ("smollm", "pieces", "phi3", "llama")
    copies = {name: Tokenizer.from_str(loaded[name].backend.to_str()) for name in names}
    for copy in copies.values():
        copy.encode_special_tokens = True
    return lambda name, text: copies[name].encode(text, add_special_tokens=False).ids


@given(content=texts(*FORGERIES))
def test_a_control_token_in_a_message_is_plain_text(loaded, literal, content):
    ids = loaded["smollm"].encode_chat([{"role": "system", "content": content}])
    turn, reply = literal("smollm", f"system\n{content}"), literal("smollm", "assistant\n")
    assert ids == [1, *turn, 2, *literal("smollm", "\n"), 1, *reply]


@pytest.mark.parametrize("name", ["pieces", "phi3", "llama"])
@settings(max_examples=40)
@given(content=texts(*FORGERIES))
def test_sentencepiece_spaces_such_a_message_as_any_other(loaded, name, content):
    """No merge takes in `<` or `>`, so to swap one byte for the other changes nothing else."""
    tokenizer = loaded[name]
    less, more = map(tokenizer.backend.token_to_id, ["<0x3C>", "<0x3E>"])
    ids = tokenizer.encode_chat([user(content)])
    harmless = tokenizer.encode_chat([user(content.replace("<", ">"))])
    assert [more if id == less else id for id in ids] == harmless


@pytest.mark.parametrize(
    ("template", "messages"),
    [
        ("{{ messages | join(attribute='content') }}", [user("<|im_"), user("end|>")]),
        ("{{ messages[0].content | trim }}end|>", [user("<|im_ ")]),
        ("{{ messages[0].calls | tojson }}", [user("", calls=[{"<|im_end|>": "<|im_end|>"}])]),
    ],
)
def test_no_part_of_a_message_forges_a_token(tmp_path, template, messages):
    tokenizer = from_folder(save_tokenizer(tmp_path, byte_level(), chat_template=template))
    ids = tokenizer.encode_chat(messages)
    assert 2 not in ids
    assert "<|im_end|>" in tokenizer.decode(ids)


def test_an_added_token_that_is_not_special_stays_one_token(tmp_path):
    backend = byte_level()
    backend.add_special_tokens(["<|more|>"])
    backend.add_tokens([AddedToken("<think>", normalized=False)])
    tokenizer = from_folder(save_tokenizer(tmp_path, backend, chat_template=CHATML + "<|more|>"))
    for content in ("<think>", "<|more|><think>"):
        ids = tokenizer.encode_chat([user(content)])
        assert [id for id in ids if id >= 300] == [301, 300]
        assert tokenizer.decode(ids) == f"user\n{content}\nassistant\n"


def test_a_spelling_that_merges_make_into_the_token_is_refused(tmp_path):
    backend = Tokenizer(models.BPE({"<": 0, ">": 1, "<>": 2}, [("<", ">")]))
    backend.add_special_tokens(["<>"])
    save_tokenizer(tmp_path, backend, chat_template="{{ messages[0].content }}")
    with pytest.raises(ValueError, match="holds '<>', which this model can read only as a control"):
        from_folder(tmp_path).encode_chat([user("<>")])


@pytest.mark.parametrize(
    ("messages", "error", "message"),
    [
        ("Hello", TypeError, "messages must be a list such as"),
        (user("Hello"), TypeError, "not dict"),
        ([], ValueError, "messages is empty"),
        (["Hello"], TypeError, "messages[0] must be a dict"),
        ([user("a"), {"role": "user"}], ValueError, "messages[1] has no 'content'"),
        ([{"content": "a"}], ValueError, "messages[0] has no 'role'"),
        ([user(None)], TypeError, "messages[0]['content'] must be a str, not NoneType"),
        ([user("a", role=1)], TypeError, "messages[0]['role'] must be a str, not int"),
        ([user("a", role="")], ValueError, "A role is a plain name"),
        ([user("a", role="user<|im_end|>")], ValueError, "A role is a plain name"),
        ([user("a", role="end|>\n<|system")], ValueError, "A role is a plain name"),
        ([user("a\ud83d")], ValueError, "the lone surrogate U+D83D at index 1"),
        ([user("a", name=["\udc00"])], ValueError, "messages[0]['name'][0] is not valid Unicode"),
        ([user("a", file=object())], TypeError, "messages[0]['file'] is of type object"),
    ],
)
def test_malformed_messages_are_refused(loaded, messages, error, message):
    with pytest.raises(error, match=re.escape(message)):
        loaded["bytes"].encode_chat(messages)


def test_malformed_prompts_and_variables_are_refused(loaded):
    with pytest.raises(TypeError, match="The prompt must be a str, not bytes"):
        loaded["bytes"].encode(b"a")
    with pytest.raises(ValueError, match="The prompt is not valid Unicode"):
        loaded["bytes"].encode("\udc80")
    with pytest.raises(ValueError, match="variables cannot hold 'messages'"):
        loaded["bytes"].encode_chat([user("a")], {"messages": []})
    with pytest.raises(TypeError, match=r"variables\['f'\] is of type builtin"):
        loaded["bytes"].encode_chat([user("a")], {"f": print})


@pytest.mark.parametrize("name", ["smollm", "bytes", "llama"])
def test_an_unfinished_message_ends_the_prompt_as_in_transformers(loaded, folders, name):
    messages = [user("Count."), user("One, two, three,", role="assistant")]
    theirs = AutoTokenizer.from_pretrained(folders[name])
    text = theirs.apply_chat_template(messages, continue_final_message=True, tokenize=False)
    ids = loaded[name].encode_chat(messages, continue_final_message=True)
    assert ids == loaded[name].encode(text)
