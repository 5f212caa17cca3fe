import importlib
import subprocess
import sys

import pytest

import wgfuse
from wgfuse.compiler.frontend import source

SCRIPT = """import wgfuse
class Level:
    def __init__(self, x): self.x = x
    def __bool__(self): return self.x > 0
print(wgfuse.fuse(lambda x: x * 21 if Level(x) else 0).map([2, -2], device="gpu"))
"""


def test_lambdas_that_share_a_line():
    both = [lambda x: x + 1, lambda x: x * 10, (lambda k: lambda x: x - k)(3)]
    assert [wgfuse.fuse(f).map([5], device="gpu").item() for f in both] == [6, 50, 2]


def test_python_dash_c():
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT, "extra"], text=True)
    assert printed == "[42  0]\n"


def test_source_that_cannot_be_had():
    space = {}
    exec(compile("def f(x): return x", "<stdin>", "exec"), space)
    with pytest.raises(wgfuse.CompileError, match=r"cannot be found.*\n.*Define it in a file"):
        wgfuse.fuse(space["f"]).wgsl([1])


def test_an_edited_file_is_never_compiled_in_place_of_the_running_code(tmp_path, monkeypatch):
    text = "import wgfuse\n@wgfuse.fuse\ndef early(x): return x + 1\ndef late(x): return x + 1\n"
    path = tmp_path / "edited.py"
    path.write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("edited")
    path.write_text(text.replace("+ 1", "- 100"))
    importlib.import_module("linecache").checkcache()

    assert module.early.map([1], device="gpu") == 2
    with pytest.raises(wgfuse.CompileError, match="is not the code that Python is running"):
        wgfuse.fuse(module.late).wgsl([1])
    assert wgfuse.fuse(importlib.reload(module).late).map([1], device="gpu") == -99


def test_lambdas_of_constants_that_share_a_line(device):
    """Python 3.12 records no position for their bodies."""
    functions = [lambda x: 1.5, lambda x: -2, lambda y: -2, lambda x: x + 1]
    nodes = [source.find(each)[1] for each in functions]
    for node, function in zip(nodes, functions, strict=True):
        assert [it for it in nodes if source._compiles_to(it, function.__code__)] == [node]
    assert [wgfuse.fuse(each).map([3], device=device)[0] for each in functions] == [1.5, -2, -2, 4]
