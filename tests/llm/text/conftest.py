from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from support.vocabularies import TAGGED, save_tiny_tokenizer, save_tokenizer, sentencepiece

from wgfuse.llm.text.loading import from_folder


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A real tokenizer, and a small one of each family."""
    root = tmp_path_factory.mktemp("tokenizers")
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


@pytest.fixture(scope="session")
def loaded(folders):
    return {name: from_folder(folder) for name, folder in folders.items()}
