"""A newcomer who searches for a class by its name should find one."""

import ast
from collections import defaultdict
from pathlib import Path

import wgfuse


def test_no_two_classes_share_a_name():
    root, homes = Path(wgfuse.__file__).parent, defaultdict(list)
    for path in root.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(root)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
