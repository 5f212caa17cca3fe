"""Where float64 work goes, and what the user is told, on GPUs that this machine need not have."""

import warnings

import numpy as np
import pytest

import wgfuse
from wgfuse.core.tuning import Tuning
from wgfuse.runtime import cpu, float64_speed, gpu, selection
from wgfuse.runtime.device import Device, DeviceInfo
from wgfuse.runtime.float64_speed import for_float64

MANY, LONG = 2**20, 10_000  # Rows, and fuel.


class Mock(Device):
    allocate = load = None

    def __init__(self, name, native, integrated=False, kind="gpu"):
        self.info, self.integrated = DeviceInfo(name, kind, "Vulkan", "1"), integrated
        self.tuning = lambda rows: Tuning(float64=native)


GAMING = Mock("NVIDIA GeForce RTX 4070", native=True)
LAPTOP = Mock("Apple M2", native=False, integrated=True)


@pytest.fixture(autouse=True)
def eight_cores_and_nothing_told(monkeypatch):
    selection.select("cpu")  # It keeps its real cores.
    monkeypatch.setattr(cpu, "all_cores", lambda: 8)
    monkeypatch.setattr(float64_speed, "_told", False)


def outcome(function, *args, **kwargs):
    """What it returns, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        return function(*args, **kwargs), caught


@pytest.mark.parametrize(
    "name",
    [
        "NVIDIA A100-SXM4-80GB",
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H200",
        "NVIDIA GH200 480GB",
        "NVIDIA B200",
        "Tesla V100-PCIE-16GB #2",
        "NVIDIA TITAN V",
        "AMD Instinct MI250X",
    ],
)
def test_a_data_centre_gpu_keeps_all_work_and_says_nothing(name):
    device = Mock(name, native=True)
    for rows in 1, MANY:
        assert outcome(for_float64, "auto", device, rows, LONG) == (device, [])


@pytest.mark.parametrize(
    "name", ["NVIDIA RTX A1000", "NVIDIA RTX A3000", "NVIDIA A10G", "Quadro P1000", "NVIDIA H20"]
)
def test_a_similar_name_is_not_enough(name):
    assert outcome(for_float64, "auto", Mock(name, native=True), MANY, LONG)[1]


def test_a_data_centre_gpu_is_slow_too_if_it_emulates():
    _, (notice,) = outcome(for_float64, "auto", Mock("NVIDIA H200", native=False), MANY, LONG)
    assert "has to emulate" in str(notice.message)


@pytest.mark.parametrize(
    ("device", "rows", "lanes", "kind"),
    [
        (GAMING, MANY, 1, "gpu"),
        (GAMING, 64, 1, "cpu"),  # So few threads leave a GPU idle.
        (GAMING, 64, 256, "gpu"),
        (LAPTOP, MANY, 1, "cpu"),
    ],
)
def test_auto_takes_whichever_should_be_quicker(device, rows, lanes, kind):
    for choice in None, "auto":
        found, _ = outcome(for_float64, choice, device, rows, LONG, lanes)
        assert found.info.kind == kind


def test_a_choice_of_the_users_is_kept(monkeypatch):
    for choice in "gpu", "apple", LAPTOP.info, LAPTOP:
        assert outcome(for_float64, choice, LAPTOP, MANY, LONG)[0] is LAPTOP
    monkeypatch.setenv("WGFUSE_DEVICE", "gpu")
    assert outcome(for_float64, None, LAPTOP, MANY, LONG)[0] is LAPTOP


def test_trivial_work_and_software_adapters_are_left_alone():
    software = Mock("llvmpipe", native=False, kind="software")
    for device, rows, fuel in (LAPTOP, 1000, 5), (LAPTOP, 0, LONG), (software, MANY, LONG):
        assert outcome(for_float64, "auto", device, rows, fuel) == (device, [])


def test_nothing_is_said_if_float32_would_not_be_much_faster():
    assert outcome(for_float64, "auto", GAMING, 4, 1e9) == (selection.select("cpu"), [])


def test_the_user_is_told_once():
    _, (notice,) = outcome(for_float64, "auto", LAPTOP, MANY, LONG)
    assert notice.category is wgfuse.PerformanceWarning and notice.filename == __file__
    assert "Apple M2 has to emulate, so it runs on the CPU" in str(notice.message)
    assert 'f.check(..., dtype="float32", rows="all")' in str(notice.message)
    assert outcome(for_float64, "auto", GAMING, MANY, LONG) == (GAMING, [])


@wgfuse.fuse
def halved(x, times):
    for _ in range(times):
        x = x / 2
    return x


@pytest.fixture
def ran_on_gpu(monkeypatch):
    """Makes "auto" a real adapter that passes for a laptop's GPU, and lists what that loads."""
    info, adapter = next(iter(selection.adapters().items()))
    device, loaded = gpu.GpuDevice(info, adapter, gpu.DEFAULT_LIMITS), []
    assert device.max_fuel  # A software adapter's limit is found while it is still known as one.
    device.info, device.integrated, load = LAPTOP.info, True, device.load
    device.load = lambda kernels: loaded.append(kernels) or load(kernels)
    find = selection._find
    monkeypatch.setattr(selection, "_find", lambda it: find(it) if it == "cpu" else device.info)
    monkeypatch.setitem(selection._open, device.info, device)
    return loaded


@pytest.mark.parametrize(
    ("options", "resident", "on_gpu", "notices"),
    [
        ({}, False, False, 1),
        ({"dtype": "float64"}, False, False, 0),
        ({"dtype": "float32"}, False, True, 0),
        ({"device": "gpu"}, False, True, 1),
        ({}, True, True, 1),
        ({"device": "auto"}, True, True, 1),
    ],
)
def test_map_follows_the_choice(ran_on_gpu, options, resident, on_gpu, notices):
    x = np.arange(2.0**14)
    found, told = outcome(halved.map, wgfuse.to_device(x) if resident else x, 3, **options)
    np.testing.assert_array_equal(found, x / 8)
    assert (bool(ran_on_gpu), len(told)) == (on_gpu, notices)


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("options", "on_gpu", "notices"),
    [({}, False, 0), ({"dtype": "float32"}, True, 0), ({"device": "gpu"}, True, 1)],
)
def test_a_search_follows_it_too(ran_on_gpu, options, on_gpu, notices):
    def cost(x):
        return halved(x[0] - 1, 3) ** 2

    best, told = outcome(
        wgfuse.minimize, cost, [(-5, 5)], population=32, target=1e-6, seed=0, **options
    )
    assert best.fun <= 1e-6 and (bool(ran_on_gpu), len(told)) == (on_gpu, notices)
