"""The verifier sees every kernel of the tests after each pass. Here it must find what is wrong."""

import numpy as np
import pytest

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.verifier import InvalidKernel, verify
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.fusion.fused import fuse

SINGLE, DOUBLE, X = ir.const(ir.F32, 1), ir.const(ir.F64, 1), ir.Value(ir.F64)
DEFINE = ir.Let(X, "add", (DOUBLE, DOUBLE))
WRONG = {
    "wrong types": [ir.Let(X, "add", (SINGLE, DOUBLE))],
    "operands of the wrong": [ir.Let(X, "xor", (DOUBLE, DOUBLE))],
    "result has the wrong type": [ir.Let(X, "sqrt", (SINGLE,))],
    "no such operation": [ir.Let(X, "cube", (DOUBLE,))],
    "defined twice": [DEFINE, DEFINE],
    "not defined here": [ir.If(ir.TRUE, [DEFINE]), ir.Store(ir.Local(ir.F64), ir.ZERO, X)],
    "another type": [ir.Store(ir.Local(ir.F32), ir.ZERO, DOUBLE)],
    "not an i32": [ir.Load(X, ir.CONSTANTS, ir.const(ir.I64, 0))],
    "not a bool": [ir.If(ir.ZERO, [])],
    "count in i32": [ir.For(ir.Value(ir.I32), ir.const(ir.I64, 3), [])],
    "outside its block": [ir.Exit(ir.Label())],
    "outside any loop": [ir.Break()],
}


@pytest.mark.parametrize("problem", WRONG)
def test_a_broken_rule_is_found(problem):
    kernel = ir.Kernel("k", ir.Value(ir.I32), (ir.CONSTANTS, 0), WRONG[problem], np.zeros(0), False)
    with pytest.raises(InvalidKernel, match=problem):
        verify(kernel)


def test_a_pass_that_breaks_one_is_caught(monkeypatch):
    monkeypatch.setattr(gpu_target, "carry_values", lambda kernel: kernel.body.append(ir.Break()))
    with pytest.raises(InvalidKernel, match="outside any loop"):
        fuse(lambda x: x + 1).wgsl([1.0])
