import json
import shutil

import pytest
from support.llm_files import Type, save_gguf, save_mlc, save_safetensors, tiny_model
from support.mock_hub import mock_hub


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    save_safetensors(tiny_model("llama"), root / "single", "bfloat16")
    save_safetensors(tiny_model("llama"), root / "sharded", "bfloat16", shard=True)
    save_mlc(tiny_model("llama"), root / "mlc")
    (root / "gguf").mkdir()
    save_gguf(tiny_model("llama"), root / "gguf" / "tiny-Q4_0.gguf", Type.Q4_0)
    return root


@pytest.fixture
def models(originals, tmp_path):
    """A tiny Llama in each of the folders single, sharded, mlc and gguf, free to be damaged."""
    return shutil.copytree(originals, tmp_path / "models")


@pytest.fixture
def edit():
    def edit(path, **changes):
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return edit


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "cache") as hub:
        yield hub
