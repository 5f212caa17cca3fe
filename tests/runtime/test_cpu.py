from wgfuse.runtime import numba_cache

SOURCE = """
define i64 @kernel(ptr %buffers, i64 %start, i64 %stop) {
    %sum = add i64 %start, %stop
    ret i64 %sum
}
"""


def fresh_load():
    return numba_cache._load.__wrapped__(SOURCE)


def test_kernels_are_cached_on_disk_and_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert fresh_load().owner.cache_hits == 0
    assert fresh_load().owner.cache_hits == 1
    for pattern in "*.nbc", "*.nbi", "*.py":
        for path in tmp_path.rglob(pattern):
            path.write_bytes(b"\xff damaged")
        assert fresh_load()(None, 2, 3) == 5


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert fresh_load()(None, 2, 3) == 5
