import functools

import pytest
from support import language
from support.effort import rarely
from support.language import small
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


@pytest.fixture(params=["default limits", rarely("all features")])
def load(request):
    """Loads a model within a browser's default limits, or with all that the adapter offers."""
    device = "gpu" if request.param == "all features" else None
    return functools.partial(language.load, device=device)


@pytest.fixture(params=[True, rarely(False)], ids=["small tiles", "whole tiles"])
def shrink(request):
    """Whether to make a real GPU's tiling smaller, as `shrink_hardware_tiling` does."""
    return request.param


@pytest.fixture
def llama(load, llama_folder):
    """The same, in wgfuse, with nothing in its cache."""
    return load(llama_folder)
