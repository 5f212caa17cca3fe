"""Reads as much of WGSL as a linker needs: tokens, top-level declarations, and the names they use.

The grammar is that of https://www.w3.org/TR/WGSL/. Whatever else may be wrong with a source is
left for the driver's own compiler to report.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""[^\W\d]\w*                                     # An identifier or a keyword.
      | 0[xX][\da-fA-F.]+ (?:[pP][-+]?\d+)? \w*        # A hexadecimal number.
      | (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d+)? \w*      # A decimal number.
      | [^\s\0]                                        # One character of punctuation.
    """,
    re.VERBOSE,
)
_COMMENT_START = re.compile(r"//.*|/\*")
_COMMENT_BRACKET = re.compile(r"/\*|\*/")
_BRACE_OR_SEMICOLON = re.compile(r"[{};]")
_LEADING_SPACE = re.compile(r"[\s\0]*")
_REST_OF_LINE = re.compile(r"(?:[ \t\0]*\n)?")

_DECLARING = frozenset(["alias", "const", "fn", "let", "override", "struct", "var"])
_DIRECTIVES = frozenset(["diagnostic", "enable", "requires"])
_OTHER_KEYWORDS = """
_ break case const_assert continue continuing default discard else false for if loop return switch
true while
"""
_KEYWORDS = _DECLARING | _DIRECTIVES | frozenset(_OTHER_KEYWORDS.split())
# The arguments of these attributes are fixed words, which refer to no declaration.
_LITERAL_ATTRIBUTES = frozenset(["builtin", "diagnostic", "interpolate"])

_PREDECLARED = """
bool f16 f32 f64 i32 i64 u32 u64 array atomic ptr
function private storage uniform workgroup read read_write write
abs acos acosh all any arrayLength asin asinh atan atan2 atanh bitcast ceil clamp cos cosh
countLeadingZeros countOneBits countTrailingZeros cross degrees determinant distance
dot dot4I8Packed dot4U8Packed
exp exp2 extractBits faceForward firstLeadingBit firstTrailingBit floor fma fract frexp
insertBits inverseSqrt ldexp length log log2 max min mix modf normalize pow quantizeToF16 radians
reflect refract reverseBits round saturate select sign sin sinh smoothstep sqrt step tan tanh
transpose trunc
atomicAdd atomicAnd atomicCompareExchangeWeak atomicExchange atomicLoad atomicMax atomicMin atomicOr
atomicStore atomicSub atomicXor storageBarrier workgroupBarrier workgroupUniformLoad
pack2x16float pack2x16snorm pack2x16unorm pack4x8snorm pack4x8unorm pack4xI8 pack4xI8Clamp pack4xU8
pack4xU8Clamp unpack2x16float unpack2x16snorm unpack2x16unorm unpack4x8snorm unpack4x8unorm
unpack4xI8 unpack4xU8
subgroupAdd subgroupAll subgroupAnd subgroupAny subgroupBallot subgroupBroadcast
subgroupBroadcastFirst subgroupElect subgroupExclusiveAdd subgroupExclusiveMul subgroupInclusiveAdd
subgroupInclusiveMul subgroupMax subgroupMin subgroupMul subgroupOr subgroupShuffle
subgroupShuffleDown subgroupShuffleUp subgroupShuffleXor subgroupXor
quadBroadcast quadSwapDiagonal quadSwapX quadSwapY
"""
# What a compute shader over buffers may use without declaring it. The 64-bit types are wgpu's.
PREDECLARED = frozenset(
    _PREDECLARED.split()
    + [f"vec{size}{suffix}" for size in "234" for suffix in ("", "f", "h", "i", "u")]
    + [f"mat{c}x{r}{suffix}" for c in "234" for r in "234" for suffix in ("", "f", "h")]
)


class WgslError(Exception):
    """wgfuse's own WGSL cannot be read or linked. It is a bug in wgfuse, and never a user's."""


@dataclass(frozen=True, eq=False)
class Declaration:
    """A function, variable, constant, type, assertion or directive at the top level of a source."""

    kind: str  # Its keyword, such as "fn" or "const_assert".
    name: str  # Empty for an assertion or a directive.
    preamble: str  # What precedes it without being part of it: blank lines and other comments.
    comment: str  # The comment directly above it.
    code: str  # From its first attribute to the end of its last line.
    origin: str  # The name of its source, for errors.
    line: int

    @property
    def where(self) -> str:
        return f"{self.origin}, line {self.line}"

    @functools.cached_property
    def uses(self) -> frozenset[str]:
        """The names that it needs from outside itself. Most are never linked, so this is lazy."""
        if self.kind in _DIRECTIVES:
            return frozenset()
        return frozenset(_free_names(tokenize(self.code)) - _KEYWORDS - {self.name})


def mask_comments(source: str) -> str:
    """Replaces each character of a comment with NUL, which WGSL forbids, so positions are kept."""
    pieces, end = [], 0
    while comment := _COMMENT_START.search(source, end):
        pieces.append(source[end : comment.start()])
        end, depth = comment.end(), int(comment[0] == "/*")
        while depth:  # Block comments nest.
            if not (bracket := _COMMENT_BRACKET.search(source, end)):
                raise WgslError("A block comment is never closed.")
            end, depth = bracket.end(), depth + (1 if bracket[0] == "/*" else -1)
        pieces.append("\0" * (end - comment.start()))
    return "".join(pieces) + source[end:]


def tokenize(source: str) -> list[str]:
    """Its tokens, without comments. An operator such as `<=` comes one character at a time."""
    return _TOKEN.findall(mask_comments(source))


def statement_end(masked: str, start: int) -> int | None:
    """Just past the next `;` outside braces, or past the `}` that closes the next `{`."""
    depth = 0
    for mark in _BRACE_OR_SEMICOLON.finditer(masked, start):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if depth <= 0:
            return mark.end() if depth == 0 else None
    return None


def parse(source: str, origin: str) -> tuple[Declaration, ...]:
    """Splits a source into its top-level declarations. `origin` names it in errors."""
    masked, declarations = mask_comments(source), []
    previous_end, line = 0, 1
    while (start := _skip(_LEADING_SPACE, masked, previous_end)) < len(source):
        line += source.count("\n", previous_end, start)
        end = statement_end(masked, start)
        if end is None:
            raise WgslError(f"{origin}, line {line}: This declaration has no end.")
        kind, name = _kind_and_name(each[0] for each in _TOKEN.finditer(masked, start, end))
        if not name and kind not in (";", "const_assert", *_DIRECTIVES):
            raise WgslError(f"{origin}, line {line}: No declaration begins with `{kind}`.")
        end = _skip(_REST_OF_LINE, masked, end)
        blank_line = f"\n{masked[previous_end:start]}".rfind("\n\n")
        comment_start = previous_end + blank_line + 1
        texts = source[previous_end:comment_start], source[comment_start:start], source[start:end]
        declarations.append(Declaration(kind, name, *texts, origin, line))
        previous_end, line = end, line + source.count("\n", start, end)
    return tuple(declarations)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _kind_and_name(tokens: Iterator[str]) -> tuple[str, str]:
    kind = next(tokens)
    if kind == "@":  # Attributes come first. Their arguments hold no keyword that declares.
        kind = next((token for token in tokens if token in _DECLARING), kind)
    if kind not in _DECLARING:
        return kind, ""
    name = next(tokens)
    if name == "<":  # As in `var<storage, read>`.
        _skip_past(">", tokens)
        name = next(tokens, "")
    return kind, name if name.isidentifier() else ""


def _skip_past(closing: str, tokens: Iterator[str]) -> None:
    for token in tokens:
        if token == closing:
            return


def _free_names(tokens: Sequence[str]) -> set[str]:
    """The identifiers in a declaration that are not its own parameters, members or locals."""
    free: set[str] = set()
    visible: set[str] = set()
    scopes: list[set[str]] = [set()]  # The names that each open block has added to `visible`.
    declared: set[str] = set()  # A name is not yet visible in its own initialiser.
    previous, declaring, in_for_header, is_struct = "", False, False, tokens[0] == "struct"
    pairs = zip(tokens, [*tokens[1:], ""], strict=True)
    for token, following in pairs:
        if token in "{;":
            if token == "{":
                # The variable of a `for` belongs to the scope of its body, which is open already.
                scopes += [] if in_for_header else [set()]
                in_for_header = False
            scopes[-1] |= declared - visible
            visible |= declared
            declared = set()
        elif token == "}":
            visible -= scopes.pop()
        elif not token.isidentifier() or previous == ".":
            pass
        elif previous == "@":
            if token in _LITERAL_ATTRIBUTES:
                _skip_past(")", (argument for argument, _ in pairs))
        elif token in _DECLARING:
            declaring = True
            if following == "<":
                _skip_past(">", (argument for argument, _ in pairs))
        elif token == "for":
            scopes.append(set())
            in_for_header = True
        elif declaring or (following == ":" and (is_struct or len(scopes) == 1)):
            declared.add(token)
            declaring = False
        elif token not in visible:
            free.add(token)
        previous = token
    return free
