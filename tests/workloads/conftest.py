import pytest

from wgfuse.workloads.prices import read_prices


@pytest.fixture
def read(tmp_path):
    def read(content, name="stem.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prices(path, **options)

    return read
