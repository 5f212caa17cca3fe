import os

import pytest

from wgfuse.core.files import check_writable, write_atomically


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (link := tmp_path / "link").symlink_to(target := tmp_path / "elsewhere/file")
    for text in "new", "newer":
        write_atomically(link, text)
        assert link.is_symlink() and target.read_text() == text


@pytest.mark.parametrize("write", [check_writable, lambda path: write_atomically(path, "text")])
def test_a_pipe_is_refused_and_not_replaced(tmp_path, write):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not an ordinary file"):
        write(pipe)
    assert pipe.is_fifo() and list(tmp_path.iterdir()) == [pipe]
