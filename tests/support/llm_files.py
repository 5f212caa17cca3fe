"""Small random language models, saved in each format that wgfuse reads.

A writer that rounds the weights puts the rounded ones back into the transformers model, which is
then the oracle for the file. Nothing here uses wgfuse's readers.
"""

import copy
import itertools
import json
import math
import re
import zlib
from pathlib import Path

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType

ARCHITECTURES = "llama", "mistral", "phi3", "qwen2", "qwen3"
TINY = {
    "vocab_size": 300,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": None,
}
FAMILY = {"mistral": {"sliding_window": None}, "qwen3": {"head_dim": 32}}
# Where the float16 scales lie in a block of each type that the gguf package cannot make.
K_SCALES = {Type.Q4_K: slice(0, 4), Type.Q5_K: slice(0, 4), Type.Q6_K: slice(208, 210)}


def tiny_model(architecture, seed=0, **config_overrides):
    """Its activations, scores and logits are all of order 1, so that no mistake is too small."""
    import torch
    import transformers

    settings = TINY | FAMILY.get(architecture, {}) | copy.deepcopy(config_overrides)
    config = transformers.AutoConfig.for_model(architecture, **settings)
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager", dtype=torch.float32
    )
    random = np.random.default_rng(seed)
    for name, parameter in model.named_parameters():
        values = random.standard_normal(tuple(parameter.shape), np.float32)
        if values.ndim == 1:
            values = 0.3 * values + (0 if name.endswith("bias") else 1)
        elif "embed_tokens" not in name or config.tie_word_embeddings:
            values /= math.sqrt(values.shape[1])
        _assign(parameter, values)
    return model.eval().requires_grad_(False)


def save_safetensors(model, folder, dtype="float32", shard=False):
    """`dtype` is torch's, or its name."""
    import torch
    import transformers

    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    for parameter in model.parameters():
        parameter.data.copy_(parameter.data.to(dtype))
    rounded = copy.deepcopy(model).to(dtype)
    size = sum(parameter.nbytes for parameter in rounded.parameters())
    transformers.logging.disable_progress_bar()
    rounded.save_pretrained(folder, max_shard_size=size // 3 if shard else 2 * size)
    return Path(folder)


def save_gguf(model, path, types=Type.F32, tokenizer_folder=None, keys=None, parts=1):
    """Lays a model, or a folder's model, out as llama.cpp's converter does.

    `types` is the type of all matrices, or a function from a matrix's GGUF name to its type.
    K-quant matrices get random blocks. `keys` adds to the header, and None there removes a key.
    Returns the path, or that of the first part.
    """
    if isinstance(model, str | Path):
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        model = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    config = model.config
    family = "llama" if config.model_type == "mistral" else config.model_type
    architecture = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}[family]
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    rope_keys, tensors = _gguf_rope(model)
    tensors = {name: (np.float32(values), Type.F32) for name, values in tensors.items()}
    for name, parameter in model.named_parameters():
        name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        values = parameter.detach().numpy()
        order = np.arange(len(values))
        if family == "llama" and (".attn_q." in name or ".attn_k." in name):
            order = order.reshape(-1, 2, _head_size(config) // 2).swapaxes(1, 2).ravel()
        kind = Type.F32 if values.ndim == 1 else types(name) if callable(types) else types
        data = _quantised(values[order], kind, name)
        _assign(parameter, gguf.dequantize(data, kind)[np.argsort(order)])
        tensors[name] = data, kind

    each = math.ceil(len(tensors) / parts) if parts > 1 else 0
    writer = gguf.GGUFWriter(path, family, split_max_tensors=each)
    header = {f"{family}.{key}": value for key, value in (_gguf_shape(config) | rope_keys).items()}
    header |= _gguf_tokenizer(config, tokenizer_folder) | (keys or {})
    for key, value in header.items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            unsigned = kind == gguf.GGUFValueType.INT32 and value >= 0
            writer.add_key_value(key, value, gguf.GGUFValueType.UINT32 if unsigned else kind)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return writer.format_shard_names(Path(path))[0]


def save_mlc(model, folder, index="ndarray-cache.json"):
    """As `mlc_llm convert_weight` and `gen_config` do for q4f16_1, with a shard for each layer."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config, arrays = model.config, {}
    for name, parameter in model.named_parameters():
        values, name = parameter.detach().numpy(), _mlc_name(name, config.model_type)
        if values.ndim == 1:
            stored = {name: values.astype(np.float16)}
            _assign(parameter, stored[name])
        else:
            groups = values.reshape(len(values), -1, 32)
            scales = (np.abs(groups).max(-1, keepdims=True) / 7).astype(np.float16)
            codes = np.clip(np.round(groups / np.where(scales, scales, 1)) + 7, 0, 14)
            _assign(parameter, ((codes - 7) * scales).reshape(values.shape))
            nibbles = codes.astype(np.uint32).reshape(len(values), -1, 8)
            words = (nibbles << np.arange(0, 32, 4, dtype=np.uint32)).sum(-1, dtype=np.uint32)
            stem = name.removesuffix("weight")
            stored = {f"{stem}q_weight": words, f"{stem}q_scale": scales[..., 0]}
        for key, array in stored.items():  # The parts of a fused matrix come in order.
            arrays[key] = np.concatenate([arrays[key], array]) if key in arrays else array

    shards = []
    for _, group in itertools.groupby(arrays, lambda name: re.findall(r"\d+", name)):
        data, records = b"", []
        for name in group:
            array = arrays[name]
            records.append(
                {"name": name, "shape": array.shape, "dtype": array.dtype.name}
                | {"format": "f32-to-bf16", "nbytes": array.nbytes, "byteOffset": len(data)}
            )
            data += array.tobytes()
        (folder / (file := f"params_shard_{len(shards)}.bin")).write_bytes(data)
        shards.append(
            {"dataPath": file, "format": "raw-shard", "nbytes": len(data), "records": records}
        )
    (folder / index).write_text(json.dumps({"records": shards}))
    (folder / "mlc-chat-config.json").write_text(json.dumps(_mlc_config(config)))
    return folder


def _assign(parameter, values):
    parameter.detach().numpy()[...] = values


def _head_size(config):
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def _stop_ids(config):
    ids = config.eos_token_id
    return ids if isinstance(ids, list) else [] if ids is None else [ids]


def _quantised(values, kind, name):
    if kind not in K_SCALES:
        return gguf.quantize(values, kind)
    size, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    assert values.shape[1] % size == 0, f"{kind.name} needs rows of a multiple of {size}: {name}"
    random = np.random.default_rng(zlib.crc32(name.encode()))
    blocks = random.integers(0, 256, (values.size // size, block_bytes), np.uint8)
    # A minimum of about half the largest code centres the weights on zero.
    unit = {Type.Q4_K: [1, 7.5], Type.Q5_K: [1, 15.5], Type.Q6_K: [1]}[kind]
    scales = random.uniform(0.5, 1.5, (len(blocks), 1)) * unit
    blocks[:, K_SCALES[kind]] = scales.astype(np.float16).view(np.uint8)
    scales *= values.std() / gguf.dequantize(blocks, kind).std()
    blocks[:, K_SCALES[kind]] = scales.astype(np.float16).view(np.uint8)
    return blocks.reshape(len(values), -1)


def _gguf_shape(config):
    window = getattr(config, "sliding_window", None)
    keys = {
        "vocab_size": config.vocab_size,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "block_count": config.num_hidden_layers,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": _head_size(config),
        "attention.value_length": _head_size(config),
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.sliding_window": window,  # The converter keeps only Phi-3's.
    }
    if window and config.model_type.startswith("qwen"):
        pattern = [kind == "sliding_attention" for kind in config.layer_types]
        keys["attention.sliding_window_pattern"] = pattern
    return keys


def _gguf_rope(model):
    rotary, rope = model.model.rotary_emb, model.config.rope_parameters
    kind, pairs = rope["rope_type"], len(rotary.inv_freq)
    keys = {"rope.freq_base": float(rope["rope_theta"]), "rope.dimension_count": 2 * pairs}
    tensors = {}
    if kind in ("linear", "yarn"):
        keys |= {"rope.scaling.type": kind, "rope.scaling.factor": float(rope["factor"])}
    if kind in ("longrope", "yarn"):
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    if kind == "yarn":
        for ours, theirs in [
            ("beta_fast", "beta_fast"),
            ("beta_slow", "beta_slow"),
            ("attention_factor", "attn_factor"),
        ]:
            keys[f"rope.scaling.yarn_{theirs}"] = float(rope[ours]) if ours in rope else None
    if kind == "longrope":
        keys["rope.scaling.attn_factor"] = float(rotary.attention_scaling)
        tensors = {f"rope_factors_{n}.weight": rope[f"{n}_factor"] for n in ("long", "short")}
    if kind == "llama3":
        plain = rope["rope_theta"] ** -(np.arange(pairs) / pairs)
        tensors = {"rope_freqs.weight": plain / rotary.inv_freq.numpy()}
    return keys, tensors


def _gguf_tokenizer(config, folder):
    """With a folder, its byte-level BPE tokenizer and its chat template."""
    ids = dict(zip(("eos", "eot", "eom"), _stop_ids(config), strict=False))
    keys = {"model": "none"}
    if folder is not None:
        import transformers

        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        described = json.loads(tokenizer.backend_tokenizer.to_str())
        assert "ByteLevel" in json.dumps(described["pre_tokenizer"]), "not a byte-level tokenizer"
        tokens = [f"[PAD{index}]" for index in range(config.vocab_size)]
        kinds = [gguf.TokenType.UNUSED] * config.vocab_size
        for token, index in described["model"]["vocab"].items():
            tokens[index], kinds[index] = token, gguf.TokenType.NORMAL
        for added in described["added_tokens"]:
            kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
            tokens[added["id"]], kinds[added["id"]] = added["content"], kind
        by_family = {"qwen2": "qwen2", "qwen3": "qwen2", "llama": "smollm"}
        keys = {
            "model": "gpt2",
            "pre": by_family.get(config.model_type, "gpt-2"),
            "tokens": tokens,
            "token_type": [int(kind) for kind in kinds],
            "merges": [" ".join(pair) for pair in described["model"]["merges"]],
            "add_bos_token": tokenizer("")["input_ids"][:1] == [tokenizer.bos_token_id],
        }
        ids |= {"bos": tokenizer.bos_token_id, "eos": tokenizer.eos_token_id}
    keys |= {f"{name}_token_id": token for name, token in ids.items()}
    keys = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return keys | {"tokenizer.chat_template": folder and tokenizer.chat_template}


def _mlc_name(name, family):
    attention = "c_attn" if family.startswith("qwen") else "qkv_proj"
    changes = {r"\.[qkv]_proj": f".{attention}", r"\.(gate|up)_proj": ".gate_up_proj"}
    if family == "phi3":
        changes |= {"model.layers": "transformer.h", "model.embed_tokens": "transformer.embd"}
        changes |= {"model.norm": "transformer.norm", "input_layernorm": "ln"}
        changes |= {"self_attn": "mixer", "o_proj": "out_proj"}
    for old, new in changes.items():
        name = re.sub(old, new, name)
    return name


def _mlc_config(config):
    rope, family = dict(config.rope_parameters), config.model_type
    kept = [key for key in TINY if "token" not in key and key != "max_position_embeddings"]
    kept += ["rms_norm_eps", "tie_word_embeddings", "attention_bias", "mlp_bias"]
    kept += ["original_max_position_embeddings"]
    model = {key: getattr(config, key) for key in kept if hasattr(config, key)} | {
        "rope_theta" if "qwen" in family else "position_embedding_base": rope.pop("rope_theta"),
        "partial_rotary_factor": rope.pop("partial_rotary_factor", 1.0),
        "rope_scaling": None if rope["rope_type"] == "default" else rope,
        "head_dim": _head_size(config),
        "context_window_size": config.max_position_embeddings,
        "sliding_window_size": getattr(config, "sliding_window", None) or -1,
    }
    return {
        "model_type": family,
        "quantization": "q4f16_1",
        "model_config": model,
        "conv_template": {"stop_token_ids": _stop_ids(config)},
    }
