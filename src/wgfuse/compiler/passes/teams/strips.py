"""Gives each lane of a stencil a strip of neighbouring elements, whose loads mostly coincide."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.passes.analysis.indices import AffineIndex, Indices
from wgfuse.compiler.passes.teams.regions import Layout, Nest, Team, code_size, sites
from wgfuse.compiler.passes.teams.survey import Survey
from wgfuse.core.errors import OutOfBits
from wgfuse.core.tuning import Tuning

LONGEST_STRIP = 17
MAX_SIZE = 1500  # Of a strip's code.
NARROWEST = 32  # In a narrower grid, the lanes of a warp would meet in the same banks of memory.


def cut_strips(
    layouts: dict[Nest, Layout], others: Container[Nest], team: Team, survey: Survey, tuning: Tuning
) -> set[Nest]:
    """Changes the layout of the costliest stencil, and of all that share its size.

    Returns those of them that are straight code. The `others` are left alone.
    """
    plain = [
        nest
        for nest, layout in layouts.items()
        if layout.chunk == layout.across == 1
        and isinstance(nest.loops[0].count, ir.Const)
        and not nest.parallel.scans
        and nest not in others
    ]
    stencils = [nest for nest in plain if _is_stencil(nest)]
    if not stencils:
        return set()
    main = max(stencils, key=lambda nest: survey.operations[nest.loops[0]])
    layout = layouts[main]
    length, pitch = layout.turns(team.lanes) or 0, layout.strides[-2:][0]
    if pitch == 1:  # Neighbouring lanes then lie a strip apart, which suits only banked memory.
        fits = team.groups == 1 and 2 * (layout.slots or 0) <= tuning.workgroup_words
        length = length > 1 and length | 1
    else:
        fits = pitch >= NARROWEST and team.lanes % pitch == 0
    if not (fits and 1 < length <= LONGEST_STRIP):
        return set()
    alike = [
        nest
        for nest in plain
        if (layout.slots or 0) / 2 < (layouts[nest].slots or 0) <= length * team.lanes
        and length * code_size(nest.loops[0].body) <= MAX_SIZE
    ]
    if main not in alike:
        return set()
    for nest in alike:
        layouts[nest] = layouts[nest]._replace(chunk=length, pitch=pitch)
    return set(filter(_is_straight, alike))


def _is_stencil(nest: Nest) -> bool:
    """Whether it is straight code that loads several elements of one array."""
    body = nest.loops[-1].body
    loads = Counter(each.memory for each in body if isinstance(each, ir.Load))
    several = any(isinstance(it, ir.Local) and it.size and loads[it] > 1 for it in loads)
    return several and _is_straight(nest)


def _is_straight(nest: Nest) -> bool:
    """Strips lose the order of passes, which matters for any fault but a lack of bits."""
    inside = (it for it in ir.walk(nest.loops[0].body) if it not in nest.loops)
    plain = all(isinstance(it, ir.Let | ir.Access | ir.Check) for it in inside)
    return plain and all(site.exception is OutOfBits for site in sites(nest.loops[0].body))


def share_bases(kernel: ir.Kernel) -> bool:
    """Makes each index into a shared array a base plus a constant, so that equal ones look it.

    Returns whether there are any.
    """
    indices, changed = Indices(kernel), dict[ir.Statement, list[ir.Statement]]()
    order = {value: at for at, value in enumerate([*indices.loops, *indices.definitions])}
    for access in ir.accesses(kernel.body):
        if isinstance(access.memory, ir.Shared) and not isinstance(access.index, ir.Const):
            terms, constant = indices.linear(access.index)
            ranks = {it: (len(indices.moves_with(it)), order.get(it, -1)) for it in terms}
            steady_first = {it: terms[it] for it in sorted(terms, key=ranks.__getitem__)}
            code = changed[access] = []
            access.index = AffineIndex(steady_first, constant).computed(code)
            code.append(access)
    ir.splice(kernel.body, changed)
    return bool(changed)
