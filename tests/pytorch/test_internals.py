"""PyTorch's private names may change in any version, so only one module may use them."""

import ast
from pathlib import Path

import pytest

import wgfuse

PACKAGE = Path(wgfuse.__file__).parent
INTERNALS = PACKAGE / "pytorch" / "internals.py"
NAMED_TUPLES = {"_asdict", "_fields", "_replace"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLES


def private_names(source):
    """Those that it imports from PyTorch, or looks up on anything but itself and `aten`."""
    for node in ast.walk(ast.parse(source)):
        names = []
        match node:
            case ast.Import():
                names = [each.name for each in node.names if each.name.startswith("torch")]
            case ast.ImportFrom() if node.module.startswith("torch"):
                names = [f"{node.module}.{each.name}" for each in node.names]
            case ast.Attribute() if ast.unparse(node.value) not in ("self", "aten"):
                names = [node.attr]
            case ast.Call(ast.Name("getattr" | "hasattr" | "setattr"), [_, ast.Constant(name), *_]):
                names = [name]
        yield from (name for name in names if any(map(is_private, name.split("."))))


def test_only_one_module_uses_them():
    files = {PACKAGE / "torch.py", *INTERNALS.parent.rglob("*.py")}
    assert {file for file in files if any(private_names(file.read_text("utf-8")))} == {INTERNALS}


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "from torch._subclasses import FakeTensor",
        "from torch.nn import _reduction",
        "torch._C.DispatchKey",
        "op._schema",
        "self.storage._write_file = None",
        "getattr(op, '_opname')",
    ],
)
def test_each_kind_of_use_is_noticed(source):
    assert any(private_names(source))
