"""A function of floats alone, for a kernel that is put together elsewhere."""

from __future__ import annotations

from dataclasses import replace

from wgfuse.compiler.emit.wgsl.body import Body
from wgfuse.compiler.ir import nodes as ir


def emit_function(kernel: ir.Kernel, arity: int) -> str:
    """The words that the kernel loads become parameters, and the one that it stores is returned.

    The caller links the library, and defines `wg_zero`.
    """
    parameters = [ir.Value(ir.F32, letter) for letter in "xyz"[:arity]]
    result, loaded = ir.Local(ir.F32, name="result"), dict[ir.Operand, ir.Operand]()

    def without_buffers(statement: ir.Statement) -> list[ir.Statement]:
        match statement:
            case ir.Load(value, ir.Buffer(), ir.Const() as word):
                loaded[value] = parameters[word.value]
                return []
            case ir.Store(ir.Buffer(), _, value):
                return [ir.Store(result, ir.ZERO, value)]
        return [statement]

    ir.substitute(ir.rewrite(kernel.body, without_buffers), loaded)
    # A last load keeps the variable at the function's top level. Its line becomes the `return`.
    last = ir.Load(ir.Value(ir.F32, "returned"), result)
    body = Body(replace(kernel, body=[*kernel.body, last]), ())
    assert not body.sites, "Such a function cannot raise."
    declared = ", ".join(f"{body.name(each)}: f32" for each in parameters)
    lines = [*body.lines[:-1], f"    return {body.name(result)};"]
    return "\n".join([f"fn {kernel.name}({declared}) -> f32 {{", *lines, "}\n"])
