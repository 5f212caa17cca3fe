import pytest
from support.vocabularies import save_each_family

from wgfuse.llm.text.loading import from_folder


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return save_each_family(tmp_path_factory.mktemp("tokenizers"))


@pytest.fixture(scope="session")
def loaded(folders):
    return {name: from_folder(folder) for name, folder in folders.items()}
