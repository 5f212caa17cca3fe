"""Puts a page together: one HTML file, with its style, its script and its data inside."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from importlib import resources
from pathlib import Path
from string import Template

from wgfuse.core.files import FilePath, write_atomically

# The only forms of `import` and `export` that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:class|const|function\*?) (\w+))", re.MULTILINE)
_TYPES = re.compile(
    r"^ */\*\*(?:(?!\*/).)*\*/\n|/\*\* @(?:(?!\*/).)*\*/ ", re.MULTILINE | re.DOTALL
)
_MARGIN = re.compile(r"^ *(//.*)?\n|^ +", re.MULTILINE)


def export_runner(path: FilePath) -> None:
    """Writes the ES module that runs a `Program` in a page of your own."""
    write_atomically(Path(path).expanduser(), static("runner.js"))


def static(name: str) -> str:
    return (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")


def page(name: str, data: object, fetches: bool = False) -> str:
    """The browser runs no other script than the page's own, and lets it reach no other origin."""
    script, style = bundle(name), static("style.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * fetches
    )
    return Template(static("frame.html")).substitute(
        policy=policy,
        style=style,
        body=static(f"{name}.html"),
        # With no `<` in it, no text of the user's can close the element that holds it.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def bundle(name: str) -> str:
    """A module with all that it imports, as a page opened from a file cannot load modules.

    Each keeps a scope of its own, and loses its comments and its indents.
    """
    scopes: dict[str, str] = {}

    def add(module: str) -> None:
        source = _MARGIN.sub("", _TYPES.sub("", static(f"{module}.js")))
        for _, needed in _IMPORT.findall(source):
            if needed not in scopes:
                add(needed)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = \2Module;", source))
        scopes[module] = (
            f"const {module}Module = (() => {{\n{body}return {{ {exports} }};\n}})();\n"
        )

    add(name)
    return "\n".join(scopes.values())


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
