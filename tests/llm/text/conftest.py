import pytest

from wgfuse.llm.text.loading import from_folder


@pytest.fixture(scope="session")
def loaded(folders):
    return {name: from_folder(folder) for name, folder in folders.items()}
