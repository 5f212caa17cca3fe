"""Replaces a long array of which only one element is read, as in `np.cumsum(x)[-1]`, by a variable.

It is for the arrays that cannot be computed where they are read, because each pass of their loop
depends on the last.
"""

from __future__ import annotations

from collections import defaultdict

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.ops import append, load


def keep_wanted_elements(kernel: ir.Kernel, short_array: int) -> bool:
    """Returns whether it replaced any. Those of up to `short_array` elements are left alone."""
    uses: dict[ir.Local, list[ir.Access]] = defaultdict(list)
    for access in ir.accesses(kernel.body):
        if isinstance(access.memory, ir.Local) and (access.memory.size or 0) > short_array:
            uses[access.memory].append(access)
    new: dict[ir.Statement, list[ir.Statement]] = {}
    for array, accesses in uses.items():
        match accesses:
            case [ir.Store() as store, ir.Load() as read] if loop := _filler(kernel, store, read):
                wanted = ir.Local(array.type, None, array.name, born=array.born)
                start = ir.Store(wanted, ir.ZERO, ir.const(array.type, 0))
                new[loop] = [start, *new.get(loop, [loop])]
                code = new[store] = []
                here = append(code, "eq", store.index, read.index)
                value = append(code, "select", here, store.value, load(code, wanted))
                code.append(ir.Store(wanted, ir.ZERO, value))
                read.memory, read.index = wanted, ir.ZERO
    ir.splice(kernel.body, new)
    return bool(new)


def _filler(kernel: ir.Kernel, store: ir.Store, read: ir.Load) -> ir.For | None:
    """The loop round the store, if it runs once, and the index of the load is known by then."""
    for position, loop in enumerate(kernel.body):
        if isinstance(loop, ir.For) and store in loop.body:
            later = list(ir.walk(kernel.body[position:]))
            made = {it.result for it in later if isinstance(it, ir.Let | ir.Load)}
            made |= {it.index for it in later if isinstance(it, ir.For)}
            return None if read.index in made or read in ir.walk(loop.body) else loop
    return None
