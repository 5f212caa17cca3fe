"""Finds whether a pass sets a variable to an affine function of itself, and with what slope."""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.nodes import ZERO, Local, Operand
from wgfuse.compiler.ir.ops import append, load
from wgfuse.compiler.passes.analysis.parallel_loops import recipe_for
from wgfuse.compiler.passes.teams.restructuring.passes import Code, influenced

# For each operation, the sets of its operands in which it is linear.
_LINEAR = {
    **dict.fromkeys(["add", "sub"], ({0, 1},)),
    **dict.fromkeys(["neg", "rounded", "div"], ({0},)),
    "mul": ({0}, {1}),
    "select": ({1, 2},),
}


def is_affine(recipe: Code, variable: Local) -> bool:
    """`recipe` has all the statements that it takes to update the variable, at any depth."""
    moving: set[object] = {variable}
    own = influenced(recipe, moving)
    for statement in (each for each in recipe if each in own):
        match statement:
            case ir.Let(_, op, args):
                places = {at for at, arg in enumerate(args) if arg in moving}
                if not any(places <= each for each in _LINEAR.get(op, ())):
                    return False
            case ir.Load(_, memory) | ir.Store(memory) if ir.is_variable(memory):
                pass
            case _:
                return False
    return variable.type is not ir.BOOL


def with_tangent(body: Code, variable: Local, tangent: Local) -> dict[Operand, Operand]:
    """Has a pass multiply `tangent` by its slope. Returns the tangent of each value on the way.

    Each is computed just ahead of its value. It takes the same steps as the variable, as a slope
    such as `1 - rate` would be rounded alike in every pass, and so bias the result.
    """
    statements = list(ir.walk(body))
    needed = recipe_for(body, variable)
    moving: set[object] = {variable}
    influenced([each for each in statements if each in needed], moving)
    twins: dict[object, Local] = {it: Local(it.type) for it in moving if isinstance(it, Local)}
    twins[variable], zero = tangent, ir.const(variable.type, 0)
    tangents: dict[Operand, Operand] = {}
    new: dict[ir.Statement, Code] = {}
    for statement in (each for each in statements if each in needed):
        code = new[statement] = []
        match statement:
            case ir.Load(result, memory) if memory in twins:
                tangents[result] = load(code, twins[memory])
            case ir.Store(memory, _, value) if memory in twins:
                code.append(ir.Store(twins[memory], ZERO, tangents.get(value, zero)))
            case ir.Let(result, op, args) if result in moving:
                places = next(it for it in _LINEAR[op] if any(args[at] in moving for at in it))
                terms = [tangents.get(x, zero) if at in places else x for at, x in enumerate(args)]
                alone = op in ("add", "sub") and terms[1] == zero
                tangents[result] = terms[0] if alone else append(code, op, *terms)
        code.append(statement)
    ir.splice(body, new)
    return tangents
