"""Puts a page together: one HTML file, with its style, its script and its data inside."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import re
from importlib import resources
from string import Template

from wgfuse.core.files import FilePath, expanded, write_atomically
from wgfuse.runtime import checks

# Headers that cut a page off from other origins, which earns it the browser's finest clock.
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}

# What a page may connect to, if anything. The page of a search calls a hub that its visitor names.
OWN_ORIGIN, ANY_HUB = "; connect-src 'self'", "; connect-src ws: wss:"

# The only forms of `import` and `export` that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+)\.js";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:class|const|function\*?) (\w+))", re.MULTILINE)
_REEXPORT = re.compile(r"^export \{ (.*) \};\n", re.MULTILINE)
_TYPE_IMPORT = re.compile(r"^ \* @import .*\n", re.MULTILINE)
_TYPES = re.compile(
    r"^ */\*\*(?:(?!\*/).)*\*/\n|/\*\* @(?:(?!\*/).)*\*/ ", re.MULTILINE | re.DOTALL
)
_MARGIN = re.compile(r"^ *(//.*)?\n|^ +", re.MULTILINE)


def export_runner(path: FilePath) -> None:
    """Writes the ES module that runs a `Program` in a page of your own."""
    *parts, runner = _with_imports("runner").values()
    whole = "\n".join([*(_EXPORT.sub(r"\1", part) for part in parts), runner])
    write_atomically(expanded(path), _TYPE_IMPORT.sub("", _IMPORT.sub("", whole)))


def static(name: str) -> str:
    text = (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")
    if name == "conformance.js":
        source, names = checks.load("baseline")
        return text.replace("$checks", packed({"source": _MARGIN.sub("", source), "names": names}))
    return text


def packed(data: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(data).encode(), 6, mtime=0)).decode()


def page(name: str, data: object, connects: str = "", frames: bool = False, above: str = "") -> str:
    """The browser runs no other script than the page's own, and loads nothing from elsewhere.

    `above` is HTML, for the top of the page.
    """
    script, style = bundle(name), static("style.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    policy += connects + "; frame-src 'self'" * frames
    return Template(static("frame.html")).substitute(
        policy=policy,
        style=style,
        body=above + static(f"{name}.html"),
        # With no `<` in it, no text of the user's can close the element that holds it.
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
    )


def policy_of(text: str) -> str:
    """A page's content security policy, for a header."""
    return _inside(text, '"Content-Security-Policy" content="', '"')


def data_of(text: str) -> str:
    """A page's data, as JSON."""
    return _inside(text, '<script id="data" type="application/json">', "</script>")


def is_intact(text: str) -> bool:
    """Whether a page's policy still lets its script run."""
    script = _inside(text, '<script type="module">', "</script>")
    return _source(script) in policy_of(text) and policy_of(text).isprintable()


def _inside(text: str, start: str, end: str) -> str:
    return text.partition(start)[2].partition(end)[0]


def bundle(name: str) -> str:
    """A module with all that it imports, as a page opened from a file cannot load modules.

    Each keeps a scope of its own, and loses its comments and its indents.
    """
    scopes = []
    for module, written in _with_imports(name).items():
        source = _MARGIN.sub("", _TYPES.sub("", written))
        exports = ", ".join([*_REEXPORT.findall(source), *(n for _, n in _EXPORT.findall(source))])
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r"const \1 = \2Module;", _REEXPORT.sub("", source)))
        scopes.append(f"const {module}Module = (() => {{\n{body}return {{ {exports} }};\n}})();\n")
    return "\n".join(scopes)


def _with_imports(name: str) -> dict[str, str]:
    """The sources of a module and of all that it imports, each after those that it needs."""
    sources: dict[str, str] = {}

    def add(module: str) -> None:
        source = static(f"{module}.js")
        for _, needed in _IMPORT.findall(source):
            if needed not in sources:
                add(needed)
        sources[module] = source

    add(name)
    return sources


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
