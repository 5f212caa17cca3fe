"""Small tokenizers, trained on the spot, and the same as a GGUF file would hold them."""

import json
from pathlib import Path

from huggingface_hub import snapshot_download
from hypothesis import strategies as st
from tokenizers import (
    AddedToken,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

CORPUS = [
    "The quick brown fox jumps over the lazy dog, and the dog doesn't mind.",
    "Hello, world! What is the capital of France? It's Paris. WE'LL SEE, said McDonald.",
    "system user assistant: you are a helpful assistant, and you answer the user.",
    "In 2024 there were 1234567 of them,  12 more than in 1999 (about 3.14%).",
    "def area(r):\n    return pi * r ** 2  # a/b\n\n\nprint(area(10))\r\n\tdone.\n/end",
    "Un café à Zürich, naïve Привет мир 你好世界 こんにちは 🙂",
]
CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for turn in messages %}"
    "<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TAGGED_TOKENS = ["<|system|>", "<|user|>", "<|assistant|>", "<|end|>"]
TAGGED = (
    "{{ bos_token }}{% for turn in messages %}"
    "{{ '<|' + turn.role + '|>' }}\n{{ turn.content }}<|end|>\n"
    "{% endfor %}<|assistant|>\n"
)


def byte_level(vocabulary=300, splitter=None):
    """Ids 0 to 2 are ChatML's tokens. Below 259 ids, the bytes that are left out are dropped."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = splitter or pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary,
        special_tokens=CHATML_TOKENS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if vocabulary >= 259 else [],
        limit_alphabet=vocabulary - len(CHATML_TOKENS),
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    return backend


def sentencepiece(strips=False):
    """Laid out as Llama 2's is. With `strips`, turn markers swallow spaces as Phi-3's do."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    lines = " ".join(CORPUS[:5]).split()
    learner.train_from_iterator(lines, trainers.BpeTrainer(vocab_size=200, show_progress=False))
    learned = learner.get_vocab()
    pieces = [*sorted(learned, key=learned.get), *("▁" * run for run in range(2, 7))]
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    ids = {token: id for id, token in enumerate(tokens)}
    cuts = [(it[:at], it[at:]) for it in pieces for at in range(1, len(it))]
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    backend = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    backend.add_special_tokens(tokens[:3])
    backend.add_special_tokens(
        [AddedToken(it, rstrip=strips, special=True) for it in TAGGED_TOKENS]
    )
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 1)]
    )
    return backend


def save_tokenizer(folder, backend, **config):
    folder.mkdir(parents=True, exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast"} | config
    (folder / "tokenizer_config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder


def save_tiny_tokenizer(folder, vocabulary=300):
    """Byte-level, with ChatML's template and no BOS. Its EOS is <|im_end|>, whose id is 2."""
    backend = byte_level(vocabulary)
    assert backend.get_vocab_size() <= vocabulary
    return save_tokenizer(
        folder, backend, eos_token="<|im_end|>", pad_token="<|endoftext|>", chat_template=CHATML
    )


def save_each_family(root):
    """The folders of a real tokenizer, and of a small one of each family."""
    named = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TAGGED}
    llama = named | {"tokenizer_class": "LlamaTokenizer"}
    found = {
        "smollm": Path(
            snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns="*.json")
        ),
        "bytes": save_tiny_tokenizer(root / "bytes"),
        "pieces": save_tokenizer(root / "pieces", sentencepiece(), **named),
        "phi3": save_tokenizer(root / "phi3", sentencepiece(strips=True), **llama),
        "llama": save_tokenizer(root / "llama", sentencepiece(), **llama, legacy=False),
        "legacy": save_tokenizer(root / "legacy", sentencepiece(), **llama, legacy=True),
        "mistral": save_tokenizer(root / "mistral", sentencepiece(), **llama),
    }
    for name, kind in [("phi3", "phi3"), ("llama", "llama"), ("mistral", "mistral")]:
        (found[name] / "config.json").write_text(f'{{"model_type": "{kind}"}}')
    return found


def gguf_metadata(backend, **fields):
    """`fields` are keys under `tokenizer.ggml`. An earlier token has the higher score."""
    tokens = [backend.id_to_token(id) for id in range(backend.get_vocab_size())]
    types = [6 if token.startswith("<0x") else 1 for token in tokens]
    for id, token in backend.get_added_tokens_decoder().items():
        types[id] = 2 if token.content == "<unk>" else 3 if token.special else 4
    if backend.model.byte_fallback:
        own = {"model": "llama", "scores": [-float(id) for id in range(len(tokens))]}
    else:
        merges = json.loads(backend.to_str())["model"]["merges"]
        own = {"model": "gpt2", "pre": "gpt-2", "merges": [" ".join(pair) for pair in merges]}
    fields = {"tokens": tokens, "token_type": types} | own | fields
    return {f"tokenizer.ggml.{key}": value for key, value in fields.items() if value is not None}


FRAGMENTS = [
    *" ".join(CORPUS).split(" "),
    *[" ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", "\u00a0", "<", "|>", "/", "'", "👩‍👩‍👧"],
]


def texts(*more, anything=True):
    """For Hypothesis: words that the tokenizers know, awkward spacing, and any characters."""
    parts = [st.sampled_from(FRAGMENTS), st.sampled_from([" ", *more])]
    parts += [st.text(max_size=3)] * anything
    return st.lists(st.one_of(parts), max_size=12).map("".join)
