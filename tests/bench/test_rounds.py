"""With trials that only say how long they took."""

import pytest

from wgfuse.bench.protocol import SIZES
from wgfuse.bench.rounds import Rounds

FULL = SIZES["full"]


def test_rounds_are_long_enough_and_take_turns():
    calls = []

    def trial(name, each):
        return lambda repeats: calls.append(name) or {"seconds": repeats * each, "more": None}

    found = Rounds(FULL, 1e-4).time({"fast": trial("fast", 1e-6), "slow": trial("slow", 0.5)})
    assert calls[-30:] == ["fast", "slow"] * 15
    assert found["slow"] == {"repeats": 1, "seconds": [0.5] * 15, "more": None}
    assert 0.08 <= found["fast"]["seconds"][0] < 0.1


def test_a_stall_does_not_leave_the_rounds_short():
    stalls = [1.0]
    trial = lambda repeats: {"seconds": stalls.pop() if stalls else repeats * 1e-4}
    (found,) = Rounds(FULL, 1e-4).time({"one": trial}).values()
    assert len(found["seconds"]) == 15 and min(found["seconds"]) >= 0.08


@pytest.mark.parametrize(("wait", "least"), [(0.1, 1.0), (5.0, 2.5)])
def test_a_slow_read_back_gets_longer_and_fewer_rounds(wait, least):
    (found,) = Rounds(FULL, wait).time({"one": lambda n: {"seconds": 0.1 + n * 1e-3}}).values()
    assert len(found["seconds"]) == 9 and least <= found["seconds"][0] < 1.2 * least
