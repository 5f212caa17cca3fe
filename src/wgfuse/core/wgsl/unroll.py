"""Unrolls the loops that hand-written WGSL marks with an attribute, as WGSL itself has none.

Drivers leave a loop with a long body rolled. An array that such a loop indexes then lies in memory,
where it could have been in registers.

    @unroll for (var i = 0u; i < COUNT; i++) { ... }
    @unroll_unless(FLAG) for (var i = 0u; i < COUNT; i++) { ... }

`COUNT` is a literal or a constant. If `FLAG` is true, the loop is kept, and its bound is hidden
from the driver so that it stays a loop. That is slower to run, but quicker to compile.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from wgfuse.core.wgsl.syntax import WgslError, mask_comments, statement_end, tokenize

_ATTRIBUTE = re.compile(r"@\s*unroll(?:_unless)?\b")


def unroll(source: str, constants: Mapping[str, object]) -> str:
    """Replaces each marked loop. `constants` has the values of the counts and flags they name."""
    masked, pieces, end = mask_comments(source), [], 0
    while attribute := _ATTRIBUTE.search(masked, end):
        start = attribute.start()
        pieces.append(source[end:start])
        opening = masked.index("{", start)
        indent = " " * (start - source.rfind("\n", 0, start) - 1)
        end = statement_end(masked, opening) or len(source)
        body = source[opening + 1 : end]
        pieces.append(_unrolled(source[start:opening], body, indent, constants))
    return "".join(pieces) + source[end:]


def _unrolled(header: str, body: str, indent: str, constants: Mapping[str, object]) -> str:
    """`body` is all that follows the loop's opening brace."""
    match tokenize(header):
        case ["@", "unroll", *loop]:
            keep = False
        case ["@", "unroll_unless", "(", flag, ")", *loop] if flag in constants:
            keep = bool(constants[flag])
        case _:
            raise WgslError(f"The flag of `{header.strip()}` is not a known constant.")

    index, bound = (loop[3], loop[9]) if len(loop) > 9 else ("i", "COUNT")
    count = int(bound) if bound.isdecimal() else constants.get(bound)
    if loop != tokenize(f"for (var {index} = 0u; {index} < {bound}; {index}++)"):
        raise WgslError(f"`{header.strip()}` must count as `for (var i = 0u; i < COUNT; i++)`.")
    if not isinstance(count, int):
        raise WgslError(f"The count of `{header.strip()}` is not a known constant.")
    if not {"break", "continue"}.isdisjoint(tokenize(body)):
        raise WgslError(f"`{header.strip()}` cannot be unrolled, as it has `break` or `continue`.")

    body = unroll(body, constants)
    if keep:
        return f"for (var {index} = 0u; {index} < {bound} + status.zero; {index}++) {{{body}"
    passes = (f"{{\n{indent}    const {index} = {number}u;{body}" for number in range(count))
    return f"\n{indent}".join(passes)
