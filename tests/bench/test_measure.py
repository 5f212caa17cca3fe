"""A run with a wrong output has no score."""

import dataclasses

import pytest
from support.suites import little

from wgfuse import DeviceError
from wgfuse.bench import measure, rounds
from wgfuse.bench.suite import Suite
from wgfuse.runtime import queue, selection, submission


@pytest.fixture
def run(monkeypatch):
    """`meddle(steps)` gives the dispatches that are really sent, without a wait."""

    def run(suite=None, meddle=list, route=None):
        class Meddling(route or type(selection.select("gpu").queue.submitter)):
            def send(self, steps, queries=None):
                super().send(meddle(steps), queries)

        made = (lambda native, spin: Meddling(native)) if route else Meddling
        monkeypatch.setattr(queue, "best_submitter", made)
        return measure.measure(selection.resolve("gpu"), suite or little())

    return run


@pytest.fixture
def untimed(monkeypatch):
    monkeypatch.delattr(rounds.Rounds, "warm_up")
    monkeypatch.delattr(rounds.Rounds, "time")


def with_case(**changes):
    return Suite("quick", {"nbody": dataclasses.replace(little().cases["nbody"], **changes)})


def test_one_wrong_number_is_found_before_anything_is_timed(run, untimed):
    expected = little().cases["nbody"].expected.copy()
    expected[40] += 0.002
    with pytest.raises(DeviceError, match=r"fused nbody got 85 of 7,168 outputs wrong.*no score"):
        run(with_case(expected=expected))


def test_a_variant_that_does_fewer_steps_writes_nothing(run, untimed):
    unfused = dataclasses.replace(little().cases["nbody"].unfused, ticks=99)
    with pytest.raises(DeviceError, match=r"unfused nbody got 7,168 of 7,168 .* first is nan"):
        run(with_case(unfused=unfused))


def test_a_dropped_dispatch_is_found(run, untimed):
    with pytest.raises(DeviceError, match="did not finish its work"):
        run(meddle=lambda steps: steps[:99])


def test_a_dropped_link_is_found(run, untimed):
    with pytest.raises(DeviceError, match=r"counted to 200, and not to 201\. So this run has no"):
        run(Suite("quick", {}), meddle=lambda steps: steps[:99])


def test_the_outputs_of_the_timed_rounds_are_checked_too(run, monkeypatch):
    monkeypatch.setattr(measure._LoadedVariant, "trial", lambda self, repeats: {"seconds": 1.0})
    with pytest.raises(DeviceError, match=r"fused nbody got 7,168 of 7,168 outputs wrong"):
        run()


@pytest.mark.thorough
def test_wgpus_public_api_gives_all_but_the_gpus_clock(run):
    found = run(route=submission.PublicSubmitter)
    assert found["timings"]["workloads"]["nbody"]["unfused"]["dispatches"] == 100
    assert found["scores"]["overhead"]["one_pass_gpu_us"] is None
    assert found["scores"]["overhead"]["one_pass_us"]["low"] > 0
