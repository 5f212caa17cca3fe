"""Reads the manual's pages, and runs their examples as a notebook would.

Every `python` and `pycon` block of a page runs, in order and in one namespace. A `text` block that
comes directly after a `python` block is what that prints, followed by its exception if it raises
one. In such output, `...` matches anything, and whitespace and the places of source lines may vary.

Sybil and doctest do not put each example's source where the compiler can find it.
"""

import contextlib
import doctest
import io
import linecache
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "CONTRIBUTING.md", "examples/*.md", "docs/**/*.md")
    for path in ROOT.glob(pattern)
)


class Example(NamedTuple):
    source: str
    line: int  # The number of lines above it in the page.
    output: str | None
    mode: str = "exec"


def tokens_of(text):
    return MarkdownIt("commonmark").enable("table").parse(text)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples_in(text):
    tokens, examples = tokens_of(text), []
    for token, after in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "fence" and token.info == "python":
            shown = after is not None and after.type == "fence" and after.info == "text"
            examples.append(
                Example(token.content, token.map[0] + 1, after.content if shown else None)
            )
        elif token.type == "fence" and token.info == "pycon":
            examples += [
                Example(
                    each.source, token.map[0] + 1 + each.lineno, each.exc_msg or each.want, "single"
                )
                for each in doctest.DocTestParser().get_examples(token.content)
            ]
    return examples


def run_examples(page, text):
    module = sys.modules["example"] = ModuleType("example")  # A dataclass looks its module up.
    try:
        for example in examples_in(text):
            _run(f"{page}:{example.line}", example, vars(module))
    finally:
        del sys.modules["example"]


def _run(name, example, namespace):
    source = "\n" * example.line + example.source  # So that errors give the page's line numbers.
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            exec(compile(source, name, example.mode), namespace)
    except Exception as error:
        if type(error).__name__ not in (example.output or ""):
            raise
        printed.writelines(traceback.format_exception_only(error))
    if example.output is not None:
        shown, found = _without_places(example.output), _without_places(printed.getvalue())
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, found, flags), (
            f"{name} shows:\n{example.output}\nBut it gives:\n{printed.getvalue()}"
        )


def _without_places(output):
    return re.sub(r'File "[^"]*", line \d+', "File", output)
