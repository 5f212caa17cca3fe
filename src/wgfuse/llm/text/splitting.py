"""How byte-level tokenizers cut text into words, by the name that a GGUF file gives the rule.

The file holds only the name. A wrong rule still gives ids, though not those that the model was
trained on, so an unknown name is an error.
"""

from __future__ import annotations

from dataclasses import dataclass

from tokenizers import Regex, pre_tokenizers

from wgfuse.core.errors import ModelError, warn


@dataclass(frozen=True)
class Splitting:
    patterns: tuple[str, ...]  # Each cuts the pieces that the one before it left.
    whole_words: bool = False  # A word that is in the vocabulary is taken without merging.
    composed: bool = False  # Text is first put in Unicode's form NFC.
    bos: bool = False  # Whether a prompt begins with a BOS, if the file does not say.

    def pre_tokenizer(self) -> pre_tokenizers.PreTokenizer:
        cuts = [pre_tokenizers.Split(Regex(it), "isolated") for it in self.patterns]
        to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        return pre_tokenizers.Sequence([*cuts, to_bytes])


_SUFFIX = "'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_MARKS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s+(?!\S)|\s+"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = rf"{_SUFFIX}| ?\p{{L}}+| ?\p{{N}}+|{_MARKS}|{_SPACES}"


def _by_letters(number: str) -> str:
    return rf"(?i:{_SUFFIX})|{_LEAD}\p{{L}}+|{number}|{_MARKS}[\r\n]*|\s*[\r\n]+|{_SPACES}"


def _by_case(number: str, suffix: str = "") -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{suffix}|{_LEAD}{_UPPER}+{_LOWER}*{suffix}"
    return rf"{words}|{number}|{_MARKS}[\r\n/]*|\s*[\r\n]+|{_SPACES}"


_FAMILIES = {
    ("default",): Splitting((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}")),
    ("gpt-2", "phi-2", "olmo"): Splitting((_GPT2,)),
    ("smollm", "starcoder", "refact", "minerva-7b"): Splitting((_DIGIT, _GPT2)),
    ("llama-bpe", "llama3", "llama-v3", "falcon3", "pixtral"): Splitting(
        (_by_letters(_DIGITS),), whole_words=True, bos=True
    ),
    ("dbrx", "smaug-bpe"): Splitting((_by_letters(_DIGITS),)),
    ("qwen2", "deepseek-r1-qwen"): Splitting((_by_letters(_DIGIT),), composed=True),
    ("stablelm2", "megrez"): Splitting((_by_letters(_DIGIT),)),
    ("tekken",): Splitting((_by_case(_DIGIT),), whole_words=True, bos=True),
    ("gpt-4o",): Splitting((_by_case(_DIGITS, f"(?i:{_SUFFIX})?"),)),
    ("deepseek-coder",): Splitting(
        (
            r"[\r\n]",
            r"\s?\p{L}+",
            r"\s?\p{P}+",
            "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
            _DIGIT,
        )
    ),
}
SPLITTINGS = {name: rule for names, rule in _FAMILIES.items() for name in names}


def splitting(name: str | None) -> Splitting:
    if not name:
        warn(
            "The GGUF file does not name its pre-tokenizer, so text may be split otherwise than in "
            "training, and replies may be worse. Use a file from a newer converter."
        )
        return SPLITTINGS["default"]
    if name not in SPLITTINGS:
        raise ModelError(
            f"The GGUF file's pre-tokenizer is {name!r}, which wgfuse does not know. It knows "
            f"{', '.join(sorted(SPLITTINGS))}. Load the model from its safetensors folder instead."
        )
    return SPLITTINGS[name]
