"""Starts each dot product of `tanh(w @ x + b)` from its bias, as a matrix library would.

Every product then goes into a fused multiply-add, which saves an instruction for each row of `w`.
No other sum is reordered: in `1 / (w @ x + epsilon)`, the last term must follow what may cancel.
"""

from __future__ import annotations

from wgfuse.compiler.ir import nodes as ir

FEWEST_PRODUCTS = 4  # A shorter sum is more likely a formula, whose order may have been chosen.


def add_biases_first(kernel: ir.Kernel) -> None:
    statements = list(ir.walk(kernel.body))
    uses = ir.use_counts(kernel.body)
    inputs = {
        s.result for s in statements if isinstance(s, ir.Load) and isinstance(s.memory, ir.Buffer)
    }
    squashed = {
        each.args[0]
        for each in statements
        if isinstance(each, ir.Let) and each.op in ("tanh", "tanh_fast") and uses[each.args[0]] == 1
    }
    for block in ir.all_blocks(kernel.body):
        once = {s.result: s for s in block if isinstance(s, ir.Let) and uses[s.result] == 1}
        moved: dict[ir.Statement, list[ir.Statement]] = {}
        for last in once.values():
            if last.op == "add" and last.args[1] in inputs and last.result in squashed:
                sums = _dot_product(last.args[0], once)
                if len(sums) + 1 >= FEWEST_PRODUCTS:
                    moved |= {each: [] for each in sums}
                    moved[last] = _from_bias([*sums, last])
        block[:] = [new for statement in block for new in moved.get(statement, [statement])]


def _dot_product(total: ir.Operand, once: dict[ir.Value, ir.Let]) -> list[ir.Let]:
    """The additions of a sum of products, if nothing else needs any part of it."""

    def made_by(op: str, operand: ir.Operand) -> ir.Let | None:
        let = once.get(operand) if isinstance(operand, ir.Value) else None
        return let if let and let.op == op else None

    sums: list[ir.Let] = []
    while (step := made_by("add", total)) and made_by("mul", step.args[1]):
        sums.append(step)
        total = step.args[0]
    return sums[::-1] if made_by("mul", total) else []


def _from_bias(sums: list[ir.Let]) -> list[ir.Statement]:
    *products, total = sums[0].args[0], *(each.args[1] for each in sums)
    for step, product in zip(sums, products, strict=True):
        step.args, total = (total, product), step.result
    return list(sums)
