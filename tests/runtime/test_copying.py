import subprocess
import sys

import numpy as np
import pytest

import wgfuse
from wgfuse.runtime.copying import LEAST_SHARED, copy_of


@pytest.mark.parametrize("words", [0, 5, LEAST_SHARED - 1, LEAST_SHARED, LEAST_SHARED + 3])
def test_a_copy_is_whole_and_its_own(words):
    source = np.arange(words, dtype=np.uint32)
    copy = copy_of(source, None)
    assert np.array_equal(copy, source) and not np.shares_memory(copy, source)


def test_large_results_outlive_the_next_call():
    triple, rows = wgfuse.fuse(lambda n: 3 * n), np.arange(LEAST_SHARED + 1)
    first, second = triple.map(rows, device="gpu"), triple.map(-rows, device="gpu")
    assert np.array_equal(first, 3 * rows) and np.array_equal(second, -3 * rows)


def test_a_thread_may_copy_after_the_main_one_has_ended():
    script = """
import threading, numpy as np
from wgfuse.runtime.copying import LEAST_SHARED, copy_of

def late():
    threading.main_thread().join()
    print(copy_of(np.ones(LEAST_SHARED, np.uint32), None).all())

threading.Thread(target=late).start()
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
