"""Makes float32 arithmetic strict, for drivers with fast math.

Such a driver may rewrite any two operations that it sees together, even across the passes of a
loop. Here it is shown one at a time: each operand is a constant, an input, or has passed a *fence*,
which costs one integer addition. Only a product may reach a sum unfenced, as any GPU may fuse the
two.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir

# These move a number, or look at its bits through a fence of their own.
_NO_ARITHMETIC = {
    *("select", "lane", "vector", "shuffle", "swap", "rounded", "ratio"),
    *("isnan", "isinf", "isfinite", "to_f64"),
}
# A driver learns nothing about the result of these. The last two round nothing, and cost nothing.
# "rounded" is not among them: it is the same sum as a fence, and may be there to tell two apart.
_OPAQUE = {"shuffle", "swap", "neg", "abs"}
_STRICT_FORMS = {"lt", "le", "eq", "sqrt"}


def fence_floats(kernel: ir.Kernel) -> None:
    statements = list(ir.walk(kernel.body))
    made = {s.result: s for s in statements if isinstance(s, ir.Let | ir.Load)}
    uses = ir.use_counts(kernel.body)

    def factors(operand: ir.Operand) -> tuple[ir.Operand, ...]:
        let = made.get(operand) if isinstance(operand, ir.Value) else None
        return let.args if isinstance(let, ir.Let) and let.op == "mul" else ()

    def may_fuse(let: ir.Let, operand: ir.Operand) -> bool:
        """Not if a factor could be taken out of the sum, or if the product is needed elsewhere."""
        if let.op not in ("add", "sub") or uses[operand] > 1 or not factors(operand):
            return False
        other = let.args[let.args[0] is operand]
        return not factors(other) and other not in factors(operand)

    def is_opaque(value: ir.Value) -> bool:
        match made.get(value):
            case ir.Let(_, op):
                return op in _OPAQUE
            case ir.Load(_, ir.Buffer() as buffer):
                return not buffer.writable
        return False

    arithmetic = {s for s in statements if isinstance(s, ir.Let) and _is_arithmetic(s)}
    fenced = {
        operand
        for let in arithmetic
        for operand in let.args
        if isinstance(operand, ir.Value) and not is_opaque(operand) and not may_fuse(let, operand)
    }
    variables = {s.result for s in made.values() if isinstance(s, ir.Load)} & fenced

    def change(statement: ir.Statement) -> list[ir.Statement]:
        out = [statement]
        if isinstance(statement, ir.Let) and statement in arithmetic:
            if statement.op in _STRICT_FORMS:
                statement.op += "_strict"
            elif statement.op == "sub" and variables.issuperset(statement.args):
                # The driver may find that two variables are equal, and ∞ - ∞ is not zero.
                apart = ir.Let(ir.Value(ir.F32), "fence", statement.args[1:])
                statement.args, out = (statement.args[0], apart.result), [apart, statement]
        if isinstance(statement, ir.Let | ir.Load) and statement.result in fenced:
            result, statement.result = statement.result, ir.Value(ir.F32)
            out.append(ir.Let(result, "fence", (statement.result,)))
        return out

    ir.rewrite(kernel.body, change)


def _is_arithmetic(let: ir.Let) -> bool:
    return let.op not in _NO_ARITHMETIC and bool(let.args) and let.args[0].type is ir.F32
