"""The interpreter must be strict enough to show up a pass that relies on a driver's habits."""

import dataclasses

import numpy as np
import pytest

from wgfuse.compiler.ir import nodes as ir
from wgfuse.compiler.ir.interpreter import Interpreter, UndefinedBehaviour, thread
from wgfuse.compiler.ir.interpreter.operations import junk, meaning
from wgfuse.compiler.ir.ops import OPS, append, load

OUT = ir.Buffer("out", writable=True)
THREAD = ir.Value(ir.I32)


def number(value):
    return ir.const(ir.I32, value)


def run(body, rows=1, safe_indexing=True, **fields):
    out = np.zeros(4, np.uint32)
    kernel = ir.Kernel("k", THREAD, (ir.CONSTANTS, 0), body, np.zeros(0, np.uint32), False)
    kernel = dataclasses.replace(kernel, **fields)
    interpreter = Interpreter(kernel, {"out": out}, safe_indexing=safe_indexing)
    assert not any(map(interpreter.run, range(rows)))
    return out.tolist()


def test_every_operation_has_a_meaning():
    from_the_thread = {"shuffle", "swap", "progress", "place", "fuel", "called"}
    for name in OPS.keys() - from_the_thread:
        assert callable(meaning(name, ir.I32, ir.I32, 2)), name


@pytest.mark.parametrize(
    ("op", "type", "result", "defined", "expected", "undefined"),
    [
        ("udiv", ir.I32, ir.I32, (7, 2), 3, (-7, 2)),
        ("mod", ir.I64, ir.I64, (-7, 2), 1, (7, 0)),
        ("min", ir.F64, ir.F64, (2.0, 1.0), 1, (np.nan, 1.0)),
        ("to_i32", ir.F64, ir.I32, (-2.5,), -2, (2.0**31,)),
        ("mod_near", ir.F64, ir.F64, (5.0, 3.0), 2, (6.0, 3.0)),
        ("div_moderate", ir.F32, ir.F32, (1.0, 4.0), 0.25, (2.0, 2.0**127)),
        ("sincos_small", ir.F32, ir.Type.F32X2, (0.0,), (0, 1), (1e4,)),
    ],
)
def test_an_operation_gives_junk_outside_its_domain(op, type, result, defined, expected, undefined):
    assert meaning(op, type, result, len(defined))(*defined) == expected
    assert meaning(op, type, result, len(undefined))(*undefined) == junk(result)


def test_integers_wrap():
    assert meaning("add", ir.I32, ir.I32, 2)(ir.INT_MAX, 1) == ir.INT_MIN
    assert meaning("sub", ir.U64, ir.U64, 2)(0, 1) == 2**64 - 1


def test_memory_starts_as_junk():
    body = []
    body.append(ir.Store(OUT, ir.ZERO, load(body, ir.Local(ir.I32))))
    assert run(body)[0] == junk(ir.I32)


@pytest.mark.parametrize("index", [-1, 2])
def test_accesses_out_of_bounds(index):
    array, body = ir.Local(ir.I32, 2), []
    body += [ir.Store(array, number(i), number(1)) for i in range(2)]
    body.append(ir.Store(OUT, ir.ZERO, load(body, array, number(index))))
    assert run(body)[0] == junk(ir.I32)
    with pytest.raises(UndefinedBehaviour, match="A load was out of bounds"):
        run(body, safe_indexing=False)
    with pytest.raises(UndefinedBehaviour, match="A store was out of bounds"):
        run([ir.Store(array, number(index), ir.ZERO)])


def test_only_scratch_outlives_a_pause():
    private, saved, body = ir.Local(ir.I32), ir.Local(ir.I32, 1), []
    fresh = append(body, "eq", append(body, "place"), ir.ZERO)
    stores = [ir.Store(memory, ir.ZERO, number(7)) for memory in (private, saved)]
    body.append(ir.If(fresh, [*stores, ir.Pause(ir.const(ir.F32, 0), place=1)]))
    for place, memory in enumerate([private, saved]):
        body.append(ir.Store(OUT, number(place), load(body, memory)))
    assert run(body, scratch={saved: 0}, saved=saved)[:2] == [junk(ir.I32), 7]


def test_lanes_exchange_values_and_must_stay_together():
    body = []
    total = append(body, "add", THREAD, append(body, "swap", number(1), THREAD))
    body.append(ir.Store(OUT, append(body, "udiv", THREAD, number(2)), total))
    assert run(body, rows=2, lanes=2, subgroup=2)[:2] == [0 + 1, 2 + 3]
    with pytest.raises(UndefinedBehaviour, match="stored different things"):
        run([ir.Store(OUT, ir.ZERO, THREAD)], lanes=2)
    parted = []
    parted.append(ir.If(append(parted, "eq", THREAD, ir.ZERO), body))
    with pytest.raises(UndefinedBehaviour, match="have parted"):
        run(parted, lanes=2)


def test_a_store_to_a_long_integer_adds_and_carries():
    tally = ir.Buffer("out", writable=True, limbs=2)
    most = ir.const(ir.U32, ir.UINT_MAX)
    assert run([ir.Store(tally, ir.ZERO, most)], rows=3) == [2**32 - 3, 2, 0, 0]


def test_an_endless_loop_is_reported(monkeypatch):
    monkeypatch.setattr(thread, "MAX_PASSES", 10)
    with pytest.raises(UndefinedBehaviour, match="has not ended"):
        run([ir.Loop([])])
