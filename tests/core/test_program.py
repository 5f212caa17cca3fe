import json

import numpy as np
import pytest

import wgfuse
from wgfuse.compiler.targets import CpuTarget, GpuTarget
from wgfuse.core.files import write_atomically
from wgfuse.core.program import CompiledKernel, Program, Variant
from wgfuse.fusion.builder import ProgramBuilder
from wgfuse.runtime.runner import Fault, Runner
from wgfuse.runtime.selection import select


def accumulate(i, tick, steps, totals):
    totals[i] += steps[tick] * i


def counting_program(target):
    builder = ProgramBuilder(lambda _: target)
    steps, totals = builder.data("steps", np.array([1, 10, 100])), builder.array("totals", "i4", 4)
    add = builder.kernel(accumulate, 4, last=True, steps=steps, totals=totals.out)
    return builder.program({"count": [add]})


def test_a_program_runs_the_same_after_a_trip_through_json():
    program = Program.from_json(json.loads(json.dumps(counting_program(GpuTarget()).to_json())))
    runner = Runner(select("gpu"), program)
    assert runner.run("count", 3, fetch=["totals"])[0].tolist() == [0, 111, 222, 333]
    with pytest.raises(Fault) as caught:
        runner.run("count")
    assert caught.value.site.exception is IndexError


def test_a_program_is_not_offered_to_runners_that_set_no_fuel():
    """Those read version 1 alone, and would wait for ever for a kernel that can pause."""
    assert counting_program(GpuTarget()).to_json()["version"] == 2


def test_python_code_never_travels():
    program = Program.from_json(counting_program(CpuTarget()).to_json())
    with pytest.raises(wgfuse.DeviceError, match="no form that this device can run"):
        Runner(select("cpu"), program)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 3}, "format version 3"), ({"format": 0}, "not a"), ({"stages": 1}, "damaged")],
)
def test_other_data_is_refused(change, message):
    with pytest.raises(wgfuse.WgfuseError, match=message):
        Program.from_json(counting_program(GpuTarget()).to_json() | change)


def test_the_first_variant_whose_features_are_there_is_taken():
    variants = Variant("wgsl", "fast", ("subgroups",)), Variant("wgsl", "portable")
    kernel = CompiledKernel("k", variants, (), 64)
    assert kernel.source_for("wgsl", {"subgroups"}) == "fast"
    assert kernel.source_for("wgsl", {"shader-f16"}) == "portable"


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "page.html"
    write_atomically(path, "old")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(path, "new \ud800")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("page.html", "old")]


def test_the_inputs_end_with_the_arrays_and_have_no_gaps_between_them():
    batch, table = np.arange(3, dtype=np.float32), np.arange(10, 15, dtype=np.float32)
    program = wgfuse.fuse(lambda x, table: x * table.sum()).program(batch, table)
    assert program.buffers["inputs"].data[-8:].view(np.float32).tolist() == [*batch, *table]
