"""Puts a page together: one HTML file, with its style, its script and its data inside."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import posixpath
import re
from importlib import resources
from string import Template

from wgfuse.core.files import FilePath, expanded, write_atomically
from wgfuse.runtime import checks

# Where each page's markup (.html) and entry module (.js) are, in static/.
PAGES = {
    "optimise": "search/optimise",
    "chat": "chat/chat",
    "bench": "bench/bench",
    "home": "hub/home",
    "results": "hub/results",
    "docs": "hub/docs",
    "lobby": "hub/lobby",
}

# A browser gives its finest clock only to a page that these headers isolate from other origins.
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}

# What a page may connect to, if anything. The page of a search calls any hub that its user names.
OWN_ORIGIN, ANY_HUB = "; connect-src 'self'", "; connect-src ws: wss:"

# The only forms of `import` and `export` that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "(\.[\w./]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:class|const|function\*?) (\w+))", re.MULTILINE)
_REEXPORT = re.compile(r"^export \{ (.*) \};\n", re.MULTILINE)
_TYPE_IMPORT = re.compile(r"^ \* @import .*\n", re.MULTILINE)
_TYPES = re.compile(
    r"^ */\*\*(?:(?!\*/).)*\*/\n|/\*\* @(?:(?!\*/).)*\*/ ", re.MULTILINE | re.DOTALL
)
_MARGIN = re.compile(r"^ *(//.*)?\n|^ +|(?<=[;,{}]) +// .*", re.MULTILINE)


def export_runner(path: FilePath) -> None:
    """Writes the JavaScript module that runs a `Program` in a web page of your own.

    The module is one file, with no dependencies and no build step. Its main exports are
    `openDevice` and `Runner`, which loads the JSON of `f.program(...).to_json()`. To get a whole
    page for a search, use `export` instead.

    Args:
        path: The file to write, such as `"runner.js"`. An existing file is replaced.

    Raises:
        OSError: If the file cannot be written.
    """
    *parts, runner = _with_imports("runner/runner.js").values()
    whole = "\n".join([*(_EXPORT.sub(r"\1", part) for part in parts), runner])
    whole = _TYPE_IMPORT.sub("", _IMPORT.sub("", whole))
    write_atomically(expanded(path), re.sub(r"\n{3,}", "\n\n", whole))


def static(path: str) -> str:
    """The text of a file in static/."""
    text = resources.files(__package__).joinpath("static", *path.split("/")).read_text("utf-8")
    if path == "runner/conformance.js":
        source, names = checks.load("baseline")
        return text.replace("$checks", packed({"source": _MARGIN.sub("", source), "names": names}))
    return text


def packed(data: object) -> str:
    """Gzipped JSON in base64, which `unpacked` in static/runner/packing.js reads."""
    return base64.b64encode(gzip.compress(json.dumps(data).encode(), 6, mtime=0)).decode()


def page(name: str, data: object, connects: str = "", frames: bool = False, above: str = "") -> str:
    """A page's HTML, with a policy that lets it run only its own script and load nothing else.

    Args:
        name: A key of `PAGES`.
        data: What the script is told, as JSON.
        connects: `OWN_ORIGIN` or `ANY_HUB`, if the page may open connections.
        frames: Whether it may show other pages of its origin in frames.
        above: HTML for the top of the page.
    """
    script, style = bundle(f"{PAGES[name]}.js"), static("shared/style.css")
    policy = (
        f"default-src 'none'; script-src {_source(script)}; style-src {_source(style)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    policy += connects + "; frame-src 'self'" * frames
    return Template(static("shared/frame.html")).substitute(
        policy=policy,
        style=style,
        body=above + static(f"{PAGES[name]}.html"),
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


def bundle(path: str) -> str:
    """Joins a module and its imports in one script, as a page on a disk cannot import modules.

    Each module keeps a scope of its own, and loses its comments and its indents.
    """
    return "\n".join(_scoped(*module) for module in _with_imports(path).items())


def _scoped(path: str, written: str) -> str:
    """A module as a statement that binds its exports to a constant."""

    def binding(match: re.Match[str]) -> str:
        return f"const {match[1]} = {_constant_for(_resolved(match[2], path))};"

    source = _MARGIN.sub("", _TYPES.sub("", written))
    exports = ", ".join([*_REEXPORT.findall(source), *(n for _, n in _EXPORT.findall(source))])
    body = _EXPORT.sub(r"\1", _IMPORT.sub(binding, _REEXPORT.sub("", source)))
    return f"const {_constant_for(path)} = (() => {{\n{body}return {{ {exports} }};\n}})();\n"


def _constant_for(path: str) -> str:
    return path.removesuffix(".js").replace("/", "$")


def _resolved(specifier: str, importer: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(importer), specifier))


def _with_imports(path: str) -> dict[str, str]:
    """The sources of a module and of all that it imports, each after those that it needs."""
    sources: dict[str, str] = {}

    def add(module: str) -> None:
        source = static(module)
        for _, specifier in _IMPORT.findall(source):
            if (needed := _resolved(specifier, module)) not in sources:
                add(needed)
        sources[module] = source

    add(path)
    return sources


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
