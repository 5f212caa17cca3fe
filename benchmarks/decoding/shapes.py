"""Published models' shapes, with random weights from transformers."""

SIZES = (
    *("hidden_size", "intermediate_size", "num_hidden_layers"),
    *("num_attention_heads", "num_key_value_heads", "vocab_size"),
)
TIED = {"tie_word_embeddings": True}
SHAPES = {
    "SmolLM2-135M": (
        "llama",
        (576, 1536, 30, 9, 3, 49_152),
        {"max_position_embeddings": 8192, **TIED},
    ),
    "Qwen2.5-0.5B": ("qwen2", (896, 4864, 24, 14, 2, 151_936), TIED),
    "Qwen3-0.6B": ("qwen3", (1024, 3072, 28, 16, 8, 151_936), {"head_dim": 128, **TIED}),
    "Llama-3.2-1B": ("llama", (2048, 8192, 16, 32, 8, 128_256), TIED),
    "Phi-3-mini": ("phi3", (3072, 8192, 32, 32, 32, 32_064), {"sliding_window": 2047}),
    "Mistral-7B": ("mistral", (4096, 14_336, 32, 32, 8, 32_000), {}),
}


def make(shape, folder, dtype="bfloat16", **overrides):
    """Saves a model, and returns it in float32. `shape` is like the values of `SHAPES`."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    family, sizes, more = shape
    settings = {**dict(zip(SIZES, sizes, strict=True)), **more, **overrides}
    config = transformers.AutoConfig.for_model(family, **settings)
    with torch.device(torch_device()):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    model.save_pretrained(folder)
    return model.float().eval().requires_grad_(False)


def torch_device():
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
