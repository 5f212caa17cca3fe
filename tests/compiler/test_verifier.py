"""The verifier sees every kernel of the tests after each pass. Here it must find what is wrong."""

import functools
import gc
import math
import sys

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


@pytest.mark.parametrize("young", [0, 700])
def test_python_is_left_as_it_was_after_a_kernel_or_a_fault(young, monkeypatch, request):
    request.addfinalizer(functools.partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(young, 9, 8)
    before, during = (gc.get_threshold(), sys.getrecursionlimit()), []
    monkeypatch.setattr(gpu_target, "carry_values", lambda _: during.append(gc.get_threshold()[0]))
    fuse(lambda x: x + 1).wgsl([1.0])
    monkeypatch.setattr(gpu_target, "carry_values", lambda kernel: kernel.body.append(ir.Break()))
    with pytest.raises(InvalidKernel):
        fuse(lambda x: x + 2).wgsl([1.0])
    assert (gc.get_threshold(), sys.getrecursionlimit()) == before
    assert during[0] > young if young else during[0] == 0


def test_constants_are_equal_only_if_their_types_and_bits_are():
    assert ir.const(ir.F64, math.nan) == ir.const(ir.F64, math.nan)
    assert ir.const(ir.F32, 0.1) == ir.const(ir.F32, np.float32(0.1))
    assert ir.const(ir.I32, -7) == ir.const(ir.I32, 2**32 - 7)
    zeros = [ir.const(ir.F32, 0.0), ir.const(ir.F32, -0.0), ir.const(ir.U32, 0), ir.ZERO, ir.FALSE]
    assert len(set(zeros)) == len(zeros)
