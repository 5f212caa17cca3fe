import errno
import gc
import math
import os
import random
import re
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import wgfuse
from wgfuse.compiler.emit.llvm.operations import _LIBM
from wgfuse.runtime import cpu_cache, cpu_jit
from wgfuse.runtime.cpu import LEAST_VECTORISED_ROWS

SOURCE = """
define i64 @kernel(ptr %buffers, i64 %start, i64 %stop) {
    %sum = add i64 %start, %stop
    ret i64 %sum
}
"""


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The sources that get compiled, with an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    sources, plain = [], cpu_jit.object_code

    def counting(source, target):
        sources.append(source)
        return plain(source, target)

    monkeypatch.setattr(cpu_jit, "object_code", counting)
    return sources


def fresh_load(source=SOURCE):
    return cpu_jit._load.__wrapped__(source)


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_kernels_are_cached_on_disk(compiled):
    assert [fresh_load()(None, 2, 3) for _ in range(3)] == [5, 5, 5]
    assert len(compiled) == 1


def test_a_damaged_entry_is_compiled_again_and_mended(compiled, tmp_path):
    fresh_load()
    (path,) = entries(tmp_path)
    whole, rng = path.read_bytes(), random.Random(0)
    flips = [rng.randrange(len(whole)) for _ in range(8)]
    damaged = [
        *(b"", b"\xff damaged", whole[:32], whole[:-1], whole + b"\0", bytes(len(whole))),
        whole[:100] + bytes(512) + whole[612:],
        *(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in flips),
    ]
    for data in damaged:
        path.write_bytes(data)
        assert fresh_load()(None, 2, 3) == 5
        assert path.read_bytes() == whole
    assert len(compiled) == 1 + len(damaged)


def test_an_entry_is_not_run_under_the_name_of_another(compiled, tmp_path):
    other = SOURCE.replace("add", "mul")
    fresh_load(), fresh_load(other)
    first, second = entries(tmp_path)
    data = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(data)
    assert (fresh_load()(None, 2, 3), fresh_load(other)(None, 2, 3)) == (5, 6)


def test_code_for_another_processor_or_llvm_is_not_used(compiled, monkeypatch):
    fresh_load()
    host = cpu_jit.host()
    for target in host._replace(cpu=""), host._replace(features=","):
        monkeypatch.setattr(cpu_jit, "host", lambda: target)
        fresh_load()
    monkeypatch.setattr(cpu_jit, "VERSION", "99")
    fresh_load()
    assert len(compiled) == 4


def test_a_cache_that_cannot_be_made(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert fresh_load()(None, 2, 3) == 5


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES])
def test_a_cache_that_cannot_be_written(compiled, tmp_path, monkeypatch, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    fresh_load()
    for name in "fsync", "utime":
        monkeypatch.setattr(os, name, fail)
    assert fresh_load(SOURCE.replace("add", "mul"))(None, 2, 3) == 6
    assert fresh_load()(None, 2, 3) == 5
    assert (len(compiled), len(entries(tmp_path))) == (2, 1)


def test_a_folder_in_the_place_of_an_entry(compiled, tmp_path):
    fresh_load()
    (path,) = entries(tmp_path)
    path.unlink()
    path.mkdir()
    assert fresh_load()(None, 2, 3) == 5


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes.")
def test_a_cache_that_others_can_write_is_not_used(compiled, tmp_path):
    fresh_load()
    (tmp_path / "wgfuse" / "cpu").chmod(0o777)
    assert fresh_load()(None, 2, 3) == 5
    assert len(compiled) == 2


def test_the_cache_is_bounded_and_keeps_what_is_in_use(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_cache, "FOLDER_BYTES", 3 * cpu_cache.LEAST_BYTES)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for number in range(120):
        for path in entries(tmp_path):  # The clock of a file system may be coarse.
            os.utime(path, (age := path.stat().st_mtime - 1, age))
        fresh_load()
        assert cpu_cache.cached(str(number), lambda: b"code") == b"code"
    large = bytes(cpu_cache.FOLDER_BYTES)
    assert cpu_cache.cached("large", lambda: large) == large
    assert len(compiled) == 1
    assert 16 < len(entries(tmp_path)) <= 3 * 16
    assert max(path.stat().st_size for path in entries(tmp_path)) < len(large)


def test_machine_code_is_freed_with_its_function():
    engine = weakref.ref(fresh_load().owner)
    gc.collect()
    assert engine() is None


def test_a_kernel_runs_without_the_interpreters_lock():
    """It waits for a word that Python sets only once the kernel has started."""
    waits = fresh_load("""
        define i64 @kernel(ptr %word, i64 %start, i64 %stop) {
        entry:
            store atomic i32 1, ptr %word monotonic, align 4
            br label %again
        again:
            %passes = phi i64 [0, %entry], [%next, %again]
            %next = add i64 %passes, 1
            %seen = load atomic i32, ptr %word monotonic, align 4
            %heard = icmp eq i32 %seen, 2
            %late = icmp eq i64 %next, %stop
            %done = or i1 %heard, %late
            br i1 %done, label %end, label %again
        end:
            %result = zext i1 %heard to i64
            ret i64 %result
        }""")
    word, heard = np.zeros(1, np.int32), []
    thread = threading.Thread(target=lambda: heard.append(waits(word.ctypes.data, 0, 2**35)))
    thread.start()
    while not word[0] and thread.is_alive():
        pass
    word[0] = 2
    thread.join()
    assert heard == [1]


def test_wrong_assembly_is_a_device_error():
    with pytest.raises(wgfuse.DeviceError, match="LLVM could not compile"):
        cpu_jit.load("define nothing")


def test_no_access_to_memory_counts_on_more_than_a_words_alignment(compiled):
    """With AVX-512, a store of eight doubles would end the process at half of all addresses."""

    def horner(x):
        total, seen = 0.0, np.zeros(5)
        for i in range(100):
            total = seen[i % 5] = total * x + 0.375
        return total + seen[int(4 * x)]

    xs = np.linspace(0, 1, LEAST_VECTORISED_ROWS)
    assert wgfuse.fuse(horner).map(xs, device="cpu").tolist() == [horner(x) for x in xs]
    accesses = re.findall(r"\b(?:load|store) .*", "\n".join(compiled))
    assert any(line.startswith("store <8 x double>") for line in accesses)
    assert [line for line in accesses if ", align 4" not in line] == []


def test_all_that_kernels_call_is_bound_to_the_c_library():
    assert {name + suffix for name in _LIBM for suffix in ("", "f")} <= {*cpu_jit.C_FUNCTIONS}


@pytest.mark.thorough
def test_the_runner_needs_no_numba_and_can_share_a_process_with_it():
    script = """
import math, sys, wgfuse
print(wgfuse.fuse(lambda x: math.exp(x)).map([1.0], device="cpu")[0], "numba" in sys.modules)
import numba
@numba.njit
def twice(x):
    return 2 * math.exp(x)
print(twice(1.0), wgfuse.fuse(lambda x: twice(x)).map([1.0], device="cpu")[0])
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == [str(math.e), "False", *[str(2 * math.e)] * 2]
