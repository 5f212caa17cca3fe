import numpy as np

from wgfuse.core.recycling import SMALLEST, copy_of


def test_memory_is_used_again_only_once_every_view_of_it_has_gone():
    ones, twos = np.ones(SMALLEST + 1, np.int32), np.full(SMALLEST + 1, 2, np.int32)
    copy = copy_of(ones, np.int64)
    address, view = copy.ctypes.data, copy[4:8].reshape(2, 2).view(np.uint64)
    del copy
    other = copy_of(twos, np.int64)
    assert other.ctypes.data != address and view.tolist() == [[1, 1], [1, 1]]
    del view
    again = copy_of(twos, np.int64)
    assert again.ctypes.data == address and again.flags.writeable
    assert again.dtype == np.int64 and np.array_equal(again, twos)
