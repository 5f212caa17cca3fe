"""A workgroup to a row, or several. A software adapter would never choose that, so it is told to.

The interpreter finds races, which a driver may hide. On a real GPU, teams of every size are run.
"""

import numpy as np
import pytest
from support.effort import amount
from support.field_runs import (
    ROWS,
    STREAMS,
    assert_gives_cpythons_results,
    assert_reports_the_first_fault,
    first_fault,
    with_a_random_program,
)
from support.interpreted import IN_WORKGROUPS, after_each_pass, assert_every_pass_keeps_the_meaning
from support.tuned import EAGER_WORKGROUPS, in_workgroups, planning

import wgfuse
from wgfuse.compiler.passes.gpu import slicing
from wgfuse.compiler.targets import GpuTarget
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import selection

PAUSING = {slicing: {"SHORT_FUEL": 0, "GRAIN": 16, "TEAM_GRAINS": 1}}

# The size of a workgroup, their number, the lanes that shuffle, and the words of its memory.
TEAMS = [(8, 1, 1, 4096), (8, 4, 4, 4096), (32, 1, 4, 150), (16, 2, 1, 4096), (128, 1, 1, 4096)]
if next(iter(selection.adapters())).kind == "gpu":
    _OWN = selection.select("gpu").tuning(1)
    _WIDEST = max(_OWN.lanes), _OWN.workgroup_words
    TEAMS += [(size, 1, *_WIDEST) for size in _OWN.workgroups]
    TEAMS += [(64, 1, 8, 150), (64, 2, *_WIDEST), (256, 64, *_WIDEST), (64, 1024, *_WIDEST)]


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("seed", range(amount(2, 12)))
def test_no_pass_brings_in_a_race(seed, setting):
    def check(function, source):
        assert_every_pass_keeps_the_meaning(
            IN_WORKGROUPS[setting], function, ROWS[:1], STREAMS, note=f":\n{source}", rtol=0, atol=0
        )

    with_a_random_program(f"{seed} {setting}", check)


@pytest.mark.parametrize("setting", IN_WORKGROUPS)
@pytest.mark.parametrize("seed", range(amount(1, 6)))
def test_every_pass_keeps_the_first_fault(seed, setting):
    def check(function, source):
        row, *expected = first_fault(function, ROWS)
        runs = after_each_pass(IN_WORKGROUPS[setting], function, ROWS[: row + 1], STREAMS)
        for name, rows, faults, _ in runs:
            found = {number: [it.exception, it.location.line] for number, it in faults.items()}
            assert found == ({row: expected} if row in rows else {}), f"after {name}:\n{source}"

    with_a_random_program(f"{seed} {setting}", check, faults=True)


def test_workgroups_that_make_whole_passes_each_see_all_of_an_array():
    def peaks(row):
        field, products, total = row[:21].copy(), np.zeros(3), 0.0
        for shift in range(3):
            moved = (field + shift) % 4
            products[shift] = (moved[1:] * moved[:-1]).sum()
            total += moved.max()
        return total, products, field

    assert_every_pass_keeps_the_meaning(IN_WORKGROUPS["workgroups"], peaks, ROWS[:1])


@pytest.fixture(params=range(amount(3, 3 * len(TEAMS))))
def team(request, monkeypatch):
    """A seed and a device. Every other one pauses at nearly every pass."""
    device, pauses = in_workgroups(*TEAMS[request.param % len(TEAMS)]), request.param % 2
    if pauses:
        monkeypatch.setattr(device, "max_fuel", 24)
    with planning(EAGER_WORKGROUPS | (PAUSING if pauses else {})):
        yield request.param, device


def test_random_programs(team):
    assert_gives_cpythons_results(*team)


def test_the_lowest_pass_of_the_lowest_row_is_reported(team):
    assert_reports_the_first_fault(*team)


def two_running_totals(scale, series):
    first = np.cumsum(np.exp(scale * series))
    second = np.cumsum(np.exp(-scale * series))
    return np.sum(np.exp(np.sin(first[::-1]) * np.cos(second[::-1])))


@pytest.mark.parametrize(("rows", "words_in_scratch"), [(64, 0), (4096, 4000)])
def test_many_rows_leave_room_for_a_second_workgroup(rows, words_in_scratch):
    target = GpuTarget(Tuning(workgroups=(256,), workgroup_words=12288, threads=2**18))
    call = wgfuse.fuse(two_running_totals, dtype="float32")._call(
        (np.ones(rows), np.zeros(4000)), {}, None
    )
    assert call.compile(target).scratch_words == words_in_scratch
