"""Reads a `config.json` as transformers does, and refuses what wgfuse would compute otherwise."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from wgfuse.core.errors import ModelError
from wgfuse.llm.config import MAX_HEAD_SIZE, MAX_LAYERS, Config, Rope
from wgfuse.llm.formats import rope
from wgfuse.llm.formats.fields import ConfigFields, quoted

_COMMON = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "rms_norm_eps": 1e-6,
}
_QWEN = {
    **_COMMON,
    "vocab_size": 151936,
    "intermediate_size": 22016,
    "num_key_value_heads": 32,
    "max_position_embeddings": 32768,
    "sliding_window": 4096,
}
# What each family means by a key that is left out.
DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {**_COMMON, "intermediate_size": 11008, "max_position_embeddings": 2048},
    "mistral": {
        **_COMMON,
        "intermediate_size": 14336,
        "num_key_value_heads": 8,
        "max_position_embeddings": 131072,
        "sliding_window": 4096,
    },
    "phi3": {
        **_COMMON,
        "vocab_size": 32064,
        "hidden_size": 3072,
        "intermediate_size": 8192,
        "max_position_embeddings": 4096,
        "original_max_position_embeddings": 4096,
        "rms_norm_eps": 1e-5,
    },
    "qwen2": _QWEN,
    "qwen3": {**_QWEN, "head_dim": 128},
}


def read_config(fields: ConfigFields) -> Config:
    family = known_family(fields, "model_type")
    _refuse_variants(fields)
    fields = fields.with_defaults(DEFAULTS[family])
    width, heads = fields.integer("hidden_size"), fields.integer("num_attention_heads")
    head_size = fields.integer("head_dim", width // heads, most=MAX_HEAD_SIZE)
    layers = fields.integer("num_hidden_layers", most=MAX_LAYERS)
    context = fields.integer("max_position_embeddings")
    return checked_config(
        fields,
        architecture=family,
        vocabulary=fields.integer("vocab_size"),
        width=width,
        ffn_width=fields.integer("intermediate_size"),
        layers=layers,
        heads=heads,
        kv_heads=fields.integer("num_key_value_heads", heads),
        head_size=head_size,
        context=context,
        epsilon=fields.number("rms_norm_eps", most=1),
        rope=_rope(fields, family, head_size, context),
        windows=_windows(fields, family, layers),
    )


def known_family(fields: ConfigFields, key: str) -> str:
    if (family := fields.text(key)) not in DEFAULTS:
        raise ModelError(
            f"{fields.file} describes a model of the {quoted(family)} architecture. "
            f"wgfuse runs these: {', '.join(DEFAULTS)}."
        )
    return family


def checked_config(fields: ConfigFields, **sizes: Any) -> Config:
    """A `Config`, whose complaints name the file."""
    try:
        return Config(**sizes)
    except ModelError as error:
        raise ModelError(f"{fields.file}: {error}") from None


def biased_parts(fields: ConfigFields, family: str) -> set[str]:
    """Which of a layer's matrices have a bias."""
    parts = {"query", "key", "value"} if family == "qwen2" else set()
    if family in ("llama", "qwen3") and fields.flag("attention_bias"):
        parts |= {"query", "key", "value", "output"}
    if family == "llama" and fields.flag("mlp_bias"):
        parts |= {"gate", "up", "down"}
    return parts


def _refuse_variants(fields: ConfigFields) -> None:
    for key in ("quantization_config", "quantization"):
        if values := (section := fields.section(key)).values:
            # MLX names no method, and nor did early versions of bitsandbytes.
            guess = "bitsandbytes" if any(name.startswith("load_in") for name in values) else "MLX"
            raise ModelError(
                f"{fields.file} describes weights quantised by "
                f"{quoted(section.text('quant_method', guess))}, which wgfuse cannot read. "
                "Use the original model, or a GGUF file of it."
            )
    if fields.text("hidden_act", "silu") not in ("silu", "swish"):
        fields.refuse("hidden_act", "'silu', the only activation that wgfuse has")
    for key, usual in (("is_causal", True), ("rope_interleaved", False)):
        if fields.flag(key, usual) != usual:
            fields.refuse(key, f"{usual} for wgfuse to run the model")
    classes = fields.items("architectures") if "architectures" in fields else []
    if classes and all("For" in str(name) and "CausalLM" not in str(name) for name in classes):
        raise ModelError(f"{fields.file} describes a {quoted(classes[0])}, which writes no text.")


def _windows(fields: ConfigFields, family: str, layers: int) -> tuple[int, ...]:
    qwen = family.startswith("qwen")
    if family == "llama" or (qwen and not fields.flag("use_sliding_window")):
        window = 0
    else:
        window = fields.integer("sliding_window", 0, least=0)
    if family != "llama" and "layer_types" in fields:
        by_kind = {"full_attention": 0} | ({"sliding_attention": window} if window else {})
        kinds = [str(kind) for kind in fields.items("layer_types")]
        if len(kinds) != layers or not by_kind.keys() >= set(kinds):
            fields.refuse("layer_types", f"a list of {layers}, each {' or '.join(by_kind)}")
        if family != "phi3":
            return tuple(by_kind[kind] for kind in kinds)
    first = fields.integer("max_window_layers", 28, least=0) if qwen else 0
    return tuple(window if layer >= first else 0 for layer in range(layers))


def _rope(fields: ConfigFields, family: str, head_size: int, context: int) -> Rope:
    given = fields.section("rope_scaling" if fields.get("rope_scaling", {}) else "rope_parameters")
    if any(isinstance(value, dict) for value in given.values.values()):
        raise ModelError(f"{fields.file} sets RoPE for each kind of layer, which wgfuse cannot do.")

    def holder(key: str) -> ConfigFields:
        return given if key in given else fields

    base = holder("rope_theta").number("rope_theta", 10000, least=rope.MIN_BASE)
    key = "partial_rotary_factor"
    share = holder(key).number(key, 1, most=1)
    pairs, odd = divmod(int(head_size * share), 2)
    if share != 1 and family != "phi3":
        holder(key).refuse(key, f"1 in a {family} model")
    if share != 1 and (odd or not pairs):
        holder(key).refuse(key, f"a share of {head_size} that makes whole pairs")
    plain = rope.plain(base, pairs)

    kind = given.text("rope_type", given.text("type", "default"))
    if kind == "su" or (kind, family) == ("yarn", "phi3"):  # LongRoPE's earlier names.
        kind = "longrope"
    if kind == "default":
        return plain
    if kind == "linear":
        return rope.linear(plain, given.number("factor"))

    key = "original_max_position_embeddings"
    original = (fields if key in fields else given).integer(key, context, least=2)
    factor = given.number("factor", context / original)
    if kind == "llama3":
        low = given.number("low_freq_factor")
        high = given.number("high_freq_factor", least=low)
        return rope.llama3(plain, given.number("factor"), original, low, high)
    if kind == "longrope":
        short, long = given.factors("short_factor", pairs), given.factors("long_factor", pairs)
        gain = given.number("attention_factor", rope.longrope_gain(factor, original))
        return rope.longrope(plain, short, long, original, gain)
    if kind == "yarn":
        return _yarn(given, base, pairs, factor, original)
    raise ModelError(
        f"{fields.file} asks for {quoted(kind)} RoPE scaling. "
        "wgfuse has these: default, linear, llama3, longrope, yarn."
    )


def _yarn(given: ConfigFields, base: float, pairs: int, factor: float, original: int) -> Rope:
    fast, slow, over, under = (
        given.number(key, 0, least=0)
        for key in ("beta_fast", "beta_slow", "mscale", "mscale_all_dim")
    )
    gain = rope.yarn_gain(factor)
    if over and under:
        gain = rope.yarn_gain(factor, over) / rope.yarn_gain(factor, under)
    fast = given.number("beta_fast") if fast else 32
    slow = given.number("beta_slow") if slow else 1
    blended = rope.yarn(base, pairs, factor, original, fast, slow, given.flag("truncate", True))
    return replace(blended, gain=given.number("attention_factor", gain))
