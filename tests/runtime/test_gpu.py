"""The ways in which a GPU can fail to do what it was asked. None may look like a result."""

import _thread
import dataclasses
import gc
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
import wgpu
from support.tuned import at_default_limits

import wgfuse
from wgfuse.core.program import CompiledKernel, Dispatch, Program, Variant
from wgfuse.runtime import selection, submission
from wgfuse.runtime.device import Window
from wgfuse.runtime.runner import Runner

plus_one = wgfuse.fuse(lambda x: x + 1)


def test_the_public_api_gives_the_same_results(modest_gpu):
    modest_gpu.queue.submitter = submission.PublicSubmitter(modest_gpu.native)
    modest_gpu.shader = modest_gpu.queue.submitter.shader
    assert plus_one.map(range(3), device=modest_gpu).tolist() == [1, 2, 3]
    assert wgfuse.to_device([1, 2], modest_gpu).numpy().tolist() == [1, 2]


@wgfuse.fuse
def next_large(at, table):
    while True:
        found = table[at % 4]
        if found > 5:
            return found
        at += 1


@pytest.mark.parametrize("quickest", [False, True])
def test_a_thread_that_leaves_a_loop_before_its_neighbours_keeps_what_it_loaded(quickest):
    device = at_default_limits(quickest=quickest)
    assert next_large.map(range(4), np.array([1, 6, 2, 7]), device=device).tolist() == [6, 6, 7, 7]


@pytest.mark.parametrize("loss", ["everything", "the dispatch", "some threads"])
def test_work_that_the_driver_dropped(loss, modest_gpu):
    submit, returned = modest_gpu.queue.submitter, []

    def remembering(*args):
        returned.append(submit(*args))
        return returned[-1]

    def lossy(steps, copies, staging):
        if loss == "everything":  # The staging buffer still holds the last call's results.
            return returned[-1]
        kept = [step._replace(width=1) for step in steps if loss == "some threads"]
        return submit(kept, copies, staging)

    modest_gpu.queue.submitter = remembering
    plus_one.map(range(500), device=modest_gpu)
    modest_gpu.queue.submitter = lossy
    with pytest.raises(wgfuse.DeviceError, match="did not finish its work"):
        plus_one.map(range(1, 501), device=modest_gpu)
    modest_gpu.queue.submitter = submit
    assert plus_one.map(range(500), device=modest_gpu)[-1] == 500


def test_a_validation_error(modest_gpu):
    kernel = CompiledKernel("broken", (Variant("wgsl", "fn main( {"),), (), 64)
    program = Program({"broken": kernel}, {}, {"go": (Dispatch("broken", (), 1),)})
    with pytest.raises(wgfuse.DeviceError, match="failed"):
        Runner(modest_gpu, program)
    source = "@compute @workgroup_size(1) fn main() {}"
    kernel = dataclasses.replace(kernel, variants=(Variant("wgsl", source),))
    runner = Runner(modest_gpu, dataclasses.replace(program, kernels={"broken": kernel}))
    memory = modest_gpu.allocate(64)
    runner.buffers["extra"] = Window(memory, 0, 65)
    with pytest.raises(wgfuse.DeviceError, match="overrun"):
        runner.run("go", fetch=["extra"])
    memory.free()
    with pytest.raises(wgfuse.DeviceError, match="freed"):
        runner.run("go", fetch=["extra"])


def run_script(text):
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_lost_device_raises_and_is_then_replaced():
    output = run_script("""
import wgfuse
from wgfuse.runtime.selection import select
f = wgfuse.fuse(lambda x: x + 1)
resident = wgfuse.to_device([1], "gpu")
f.map(resident)
select("gpu").native.destroy()
for _ in range(2):
    try:
        print(f.map(resident))
    except wgfuse.DeviceError:
        print("raised")
print(f.map([5], device="gpu"))
""")
    assert output == "raised\nraised\n[6]\n"


CTRL_C_ANYWHERE = """
import os, sys
import wgfuse
from wgfuse import runtime

f = wgfuse.fuse(lambda x: x + 1)
f.map([0, 0, 0], device="gpu")
tried = set()

def interrupt(frame, event, _):
    code = frame.f_code
    if os.path.dirname(code.co_filename) not in runtime.__path__:
        return None
    if event == "line" and (place := (code, frame.f_lineno)) not in tried:
        tried.add(place)
        print(code.co_name)
        raise KeyboardInterrupt
    return interrupt

while True:
    n = len(tried)
    sys.settrace(interrupt)
    try:
        f.map([-n] * 3, device="gpu")
    except KeyboardInterrupt:
        sys.settrace(None)
    else:
        assert len(tried) == n, "It was swallowed."
        break
    assert f.map([n, 2 * n, 3], device="gpu").tolist() == [n + 1, 2 * n + 1, 4]
"""


def test_ctrl_c_at_any_line_of_the_runtime_is_raised_and_does_no_harm():
    places = run_script(CTRL_C_ANYWHERE).split()
    assert len(places) > 100
    assert "mapped" in places  # The driver calls it, so its exceptions have no caller to go to.


def test_ctrl_c_does_not_wait_for_the_drivers_compiler(modest_gpu):
    usual, released, ended = modest_gpu.shader, threading.Event(), threading.Event()

    def slowly(*source):
        modest_gpu.shader = usual
        _thread.interrupt_main()
        released.wait(60)
        ended.set()
        return usual(*source)

    modest_gpu.shader = slowly
    with pytest.raises(KeyboardInterrupt):
        wgfuse.fuse(lambda x: 5 * x).map([1], device=modest_gpu)
    assert wgfuse.fuse(lambda x: 6 * x).map([1], device=modest_gpu) == 6
    assert not ended.is_set()
    released.set()


def test_a_device_that_ctrl_c_left_busy_is_stood_in_for(monkeypatch):
    """Lavapipe compiles in its queue. Arrays, models and tensors stay where they are."""
    device, double = selection.select("gpu"), wgfuse.fuse(lambda x: 2 * x)
    resident = wgfuse.to_device([1, 2], "gpu")

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(device.queue.submitter, "_submit", interrupted)
        patch.setattr(device.queue.submitter, "drains", lambda seconds: False)
        with pytest.raises(KeyboardInterrupt):
            double.map([3], device="gpu")
        assert double.map([3], device="gpu") == 6
        assert selection.select("gpu") is not device is selection.select_adapter("gpu", "")
    assert selection.select("gpu") is device
    assert double.map(resident).tolist() == [2, 4]


@pytest.mark.thorough
def test_nothing_leaks():
    def live_objects():
        for size in range(1, 300):
            plus_one.map(wgfuse.to_device(np.zeros(size), "gpu"))
            plus_one.map([1.0], device="gpu")
        gc.collect()
        report = wgpu.diagnostics.wgpu_native_counts.get_dict()
        return {name: entry["count"] for name, entry in report.items()}

    before, after = live_objects(), live_objects()
    assert before["Buffer"] > 0
    assert all(after[name] <= before[name] for name in before)


def test_repeats_go_out_in_batches_and_give_the_same_results():
    call = plus_one._call((range(500),), {}, None)
    assert call.run("gpu", repeats=300).tolist() == list(range(1, 501))


def test_draws_are_the_same_without_optional_features(modest_gpu):
    draws = wgfuse.fuse(lambda i, rng: (rng.random(5), rng.integers(10**9)))
    rng = wgfuse.Random(7)
    assert not re.search(r"\b[uf]64\b", draws.wgsl(range(9), rng, device=modest_gpu))
    np.testing.assert_equal(*(draws.map(range(9), rng, device=d) for d in (modest_gpu, "cpu")))


def test_commands_recorded_ahead_see_new_arguments_and_never_run_by_themselves(modest_gpu):
    def counted(x, amount, tally):
        tally.add(0, amount)
        return x * amount

    fused, rows, tally = wgfuse.fuse(counted), np.arange(5), wgfuse.Tally(1)
    for amount in range(1, 7):
        found = fused.map(rows, amount, tally, device=modest_gpu)
        np.testing.assert_array_equal(found, rows * amount)
    np.testing.assert_array_equal(tally, [5 * 21])
