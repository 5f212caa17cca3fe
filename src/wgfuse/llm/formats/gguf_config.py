"""Reads a `Config` from a GGUF's keys, and from the tensors in which it keeps RoPE's factors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from wgfuse.core.errors import ModelError
from wgfuse.llm.config import MAX_HEAD_SIZE, MAX_LAYERS, Config, Rope
from wgfuse.llm.formats import rope
from wgfuse.llm.formats.fields import ConfigFields, quoted
from wgfuse.llm.formats.files import Entry
from wgfuse.llm.formats.transformers_config import checked_config, known_family

EMBEDDING = "token_embd.weight"
FACTORS, SHORT, LONG = ROPE_TENSORS = (
    "rope_freqs.weight",
    "rope_factors_short.weight",
    "rope_factors_long.weight",
)
# Keys that change what a model computes, unless they are zero.
ABSENT_FEATURES = (
    "expert_count",
    "attention.max_alibi_bias",
    "attention.clamp_kqv",
    "attention.scale",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "embedding_scale",
    "residual_scale",
    "logit_scale",
    "rope.scaling.alpha",
    "rope.scaling.yarn_log_multiplier",
)


def read_config(header: ConfigFields, entries: Mapping[str, Entry]) -> Config:
    if header.text("general.type", "model") == "adapter":
        raise ModelError(f"{header.file} is a LoRA adapter. Merge it into its base model first.")
    family = known_family(header, "general.architecture")
    prefix = f"{family}."
    own = {
        key.removeprefix(prefix): v for key, v in header.values.items() if key.startswith(prefix)
    }
    fields = ConfigFields(own, header.file, prefix)
    for key in ABSENT_FEATURES:
        if fields.get(key, 0):
            fields.refuse(key, "0 or absent, since wgfuse does not have that feature")
    if not fields.flag("attention.causal", True):
        fields.refuse("attention.causal", "true in a model that writes text")
    if EMBEDDING not in entries or len(entries[EMBEDDING].shape) != 2:
        raise ModelError(f"{header.file} has no matrix {EMBEDDING}.")

    width, heads = fields.integer("embedding_length"), fields.integer("attention.head_count")
    head_size = fields.integer("attention.key_length", width // heads, most=MAX_HEAD_SIZE)
    if fields.integer("attention.value_length", head_size) != head_size:
        fields.refuse("attention.value_length", f"{head_size}, as for keys")
    layers = fields.integer("block_count", most=MAX_LAYERS)
    context = fields.integer("context_length")
    return checked_config(
        fields,
        architecture=family,
        vocabulary=entries[EMBEDDING].shape[0],
        width=width,
        ffn_width=fields.integer("feed_forward_length"),
        layers=layers,
        heads=heads,
        kv_heads=fields.integer("attention.head_count_kv", heads),
        head_size=head_size,
        context=context,
        epsilon=fields.number("attention.layer_norm_rms_epsilon", most=1),
        rope=_rope(fields, entries, head_size, context),
        windows=_windows(fields, family, layers),
    )


def _windows(fields: ConfigFields, family: str, layers: int) -> tuple[int, ...]:
    window = fields.integer("attention.sliding_window", 0, least=0)
    if (key := "attention.sliding_window_pattern") in fields:
        if len(pattern := fields.items(key)) != layers:
            fields.refuse(key, f"a list of {layers}")
        return tuple(window if sliding else 0 for sliding in pattern)
    # Qwen's configs give a window even where no layer has one.
    return (0 if family.startswith("qwen") else window,) * layers


def _rope(fields: ConfigFields, entries: Mapping[str, Entry], head_size: int, context: int) -> Rope:
    base = fields.number("rope.freq_base", 10000, least=rope.MIN_BASE)
    pairs, odd = divmod(fields.integer("rope.dimension_count", head_size, most=head_size), 2)
    if odd and "rope.dimension_count" in fields:
        fields.refuse("rope.dimension_count", "even")
    original = fields.integer("rope.scaling.original_context_length", 0, least=0) or context
    key = "rope.scaling.factor" if "rope.scaling.factor" in fields else "rope.scale_linear"
    factor = fields.number(key) if fields.get(key, 0) else 1
    gain = fields.number("rope.scaling.attn_factor", 1)

    kind = fields.text("rope.scaling.type", "linear")
    if kind == "yarn":
        fast = fields.number("rope.scaling.yarn_beta_fast", 32)
        slow = fields.number("rope.scaling.yarn_beta_slow", 1)
        if fields.get(key := "rope.scaling.yarn_ext_factor", 1) not in (1, -1):
            fields.refuse(key, "1 or absent")
        scaled = rope.yarn(base, pairs, factor, original, fast, slow, whole=True)
        gain *= fields.number("rope.scaling.yarn_attn_factor", rope.yarn_gain(factor))
    elif kind in ("none", "linear", "longrope"):
        scaled = rope.linear(rope.plain(base, pairs), factor if kind == "linear" else 1)
    else:
        raise ModelError(
            f"{fields.file} asks for {quoted(kind)} RoPE scaling. "
            "wgfuse has these: none, linear, longrope, yarn."
        )

    def factors(name: str) -> list[float]:
        entry = entries.get(name)
        if not (entry and entry.tensor and entry.shape == (pairs,) and entry.type_name == "F32"):
            raise ModelError(f"{fields.file} needs a tensor {name} of {pairs} float32 factors.")
        return ConfigFields({name: entry.tensor.floats()[0].tolist()}, entry.file).factors(
            name, pairs
        )

    if FACTORS in entries:  # Llama 3's scaling, worked out by the converter.
        scaled = rope.slowed(scaled, factors(FACTORS))
    if kind == "longrope" or SHORT in entries or LONG in entries:
        return rope.longrope(scaled, factors(SHORT), factors(LONG), original, gain)
    return replace(scaled, gain=gain)
