import subprocess
import sys

from wgfuse.runtime import numba_cache

SOURCE = "def main(wg_buffers, wg_start, wg_stop):\n    return wg_start + wg_stop\n"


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


def test_ctrl_c_stops_an_endless_loop():
    script = """
import signal, wgfuse
@wgfuse.fuse
def spin(x):
    while x > 0:
        x = x % 5 + 1
    return x
spin.map([0] * 9, device="cpu")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.alarm(1)
try:
    spin.map([1] * 9, device="cpu")
except KeyboardInterrupt:
    print(spin.map([-1] * 9, device="cpu").sum())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == "-9\n"
