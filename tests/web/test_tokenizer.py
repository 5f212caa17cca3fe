"""The page's tokenizer, against the `tokenizers` package."""

import functools
import json

import pytest
from hypothesis import strategies as st
from support.pages import drawn
from support.vocabularies import CORPUS, byte_level, sentencepiece, texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from wgfuse.core.errors import ModelError
from wgfuse.llm.text import portable_tokenizer
from wgfuse.llm.text.loading import from_folder
from wgfuse.llm.text.splitting import SPLITTINGS

MARKERS = "<|im_end|>", "<|end|>", "<s>", "<think>", "dog", "▁"
SAMPLES = [
    *CORPUS,
    "مرحبا بالعالم שלום עולם नमस्ते दुनिया สวัสดีชาวโลก 안녕하세요 Γειά σου Việt ǅ ﬁ ½ ٣٤٥ Ⅻ",
    "👩‍👩‍👧 🇯🇵 1️⃣ 👍🏽 ❤️ 𝔘𝔫𝔦 e\u0301 \u212b",
    "x['a']={b:`${c}\\n`};\t// It'S I'LL we'\u017f\n\n\n    return a<<2|$&;\r\n",
    " \u00a0\u2003\u3000a\u0085b\u180e\u200b\ufeff\x1c\x00\x0b\u2028 c  \n  ",
    "𝔘dog dog𝔘 🙂dog🙂",  # A whole word, beside characters that take two units of UTF-16.
    *["", " ", "\ufeff", "__proto__ constructor", "a" * 3000, " " * 300],
]
LOAD = """async (spec) => {
    const { Tokenizer } = await import("./chat/tokenizer.js");
    return new Tokenizer(JSON.parse(spec));
}"""
ENCODE = "(tokenizer, texts) => JSON.stringify(JSON.parse(texts).map(tokenizer.encode))"
STREAM = """(tokenizer, [replies, hidden]) => JSON.stringify(JSON.parse(replies).map((ids) => {
    const spell = tokenizer.stream(new Set(hidden));
    return [...ids.map((id) => spell(id)), spell()];
}))"""


def in_page(modules, backend):
    portable_tokenizer.check(json.loads(backend.to_str()))
    return modules.evaluate_handle(LOAD, backend.to_str())


@functools.cache
def all_texts():
    batches = drawn(st.lists(texts(*MARKERS), min_size=10, max_size=10), 5, 200)
    return [*SAMPLES, *(text for batch in batches for text in batch)]


def assert_same_ids(modules, backend):
    found = json.loads(in_page(modules, backend).evaluate(ENCODE, json.dumps(all_texts())))
    for text, ids in zip(all_texts(), found, strict=True):
        assert ids == backend.encode(text, add_special_tokens=False).ids, text


@pytest.fixture(scope="module")
def families(folders):
    return {name: from_folder(folder) for name, folder in folders.items()}


@pytest.mark.parametrize("name", ["smollm", "bytes", "pieces", "phi3", "llama", "legacy"])
def test_each_family(modules, families, name):
    assert_same_ids(modules, families[name].backend)


def unsplit():
    """Its merges reach across words, so any cut that is missed or added changes the ids."""
    return byte_level(480, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False))


@pytest.mark.parametrize("name", {rule: name for name, rule in SPLITTINGS.items()}.values())
def test_each_rule_for_words(modules, name):
    backend, rule = unsplit(), SPLITTINGS[name]
    backend.pre_tokenizer, backend.model.ignore_merges = rule.pre_tokenizer(), rule.whole_words
    backend.normalizer = normalizers.NFC() if rule.composed else None
    assert_same_ids(modules, backend)


BEHAVIOURS = "removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"
CUTS = [
    *(
        pre_tokenizers.Split(Regex(r"[\s.]|o"), it, invert)
        for it in BEHAVIOURS
        for invert in (False, True)
    ),
    pre_tokenizers.Split(". ", "isolated"),
    pre_tokenizers.Digits(individual_digits=False),
]


@pytest.mark.parametrize("cut", CUTS)
def test_each_way_to_cut(modules, cut):
    backend = unsplit()
    spaced = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([cut, spaced])
    assert_same_ids(modules, backend)


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [True, False])
def test_metaspace_and_added_tokens(modules, scheme, split):
    backend = sentencepiece(strips=True)
    backend.normalizer = normalizers.NFKC()
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=split)
    backend.model.byte_fallback, backend.model.fuse_unk = split, scheme == "first"
    backend.add_tokens([AddedToken("dog", single_word=True), AddedToken("<think>", lstrip=True)])
    backend.add_tokens([AddedToken("ﬁ", normalized=True), AddedToken("<th", normalized=False)])
    assert_same_ids(modules, backend)


@pytest.mark.parametrize("name", ["smollm", "phi3", "llama"])
def test_a_reply_comes_as_it_does_in_python(modules, families, name):
    tokenizer = families[name]
    ours = in_page(modules, tokenizer.backend)
    any_ids = st.lists(st.integers(0, min(tokenizer.backend.get_vocab_size() + 5, 600)))
    replies = drawn(st.one_of(any_ids, texts(*MARKERS).map(tokenizer.encode)), 30, 1000)
    found = json.loads(ours.evaluate(STREAM, [json.dumps(replies), list(tokenizer.pieces.hidden)]))
    for ids, parts in zip(replies, found, strict=True):
        assert "".join(parts) == tokenizer.decode(ids), ids


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        ("model", models.WordLevel({"a": 0}, "a"), "the model WordLevel"),
        ("model", models.BPE(dropout=0.1), "the option dropout"),
        ("normalizer", normalizers.Sequence([normalizers.Lowercase()]), "normalizer Lowercase"),
        ("normalizer", normalizers.Replace(Regex(" +"), " "), "a normalizer that replaces"),
        ("pre_tokenizer", pre_tokenizers.Whitespace(), "the pre_tokenizer Whitespace"),
        *(
            ("pre_tokenizer", pre_tokenizers.Split(Regex(pattern), "isolated"), "the pattern")
            for pattern in (r"\w+", r"a++", r"\p{Han}", r"[a-z&&[^b]]", "^a", "a$", r"\b", "a.")
        ),
        ("decoder", decoders.WordPiece(), "the decoder WordPiece"),
    ],
)
def test_what_the_page_would_read_otherwise_is_refused(part, value, message):
    backend = Tokenizer.from_str(byte_level().to_str())
    setattr(backend, part, value)
    with pytest.raises(ModelError, match=message):
        portable_tokenizer.check(json.loads(backend.to_str()))
