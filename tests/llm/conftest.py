import pytest
from support.language import load, small
from support.llm_files import save_safetensors
from support.vocabularies import save_tiny_tokenizer


@pytest.fixture(scope="session")
def oracle():
    """A small Llama, in transformers."""
    return small(max_position_embeddings=1024)


@pytest.fixture(scope="session")
def llama_folder(oracle, tmp_path_factory):
    folder = save_safetensors(oracle, tmp_path_factory.mktemp("llama"))
    save_tiny_tokenizer(folder)
    return folder


@pytest.fixture
def llama(llama_folder):
    """The same, in wgfuse, with nothing in its cache."""
    return load(llama_folder)
