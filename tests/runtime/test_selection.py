import os

import pytest

import wgfuse
from wgfuse.runtime import selection
from wgfuse.runtime.device import DeviceInfo

DISCRETE = DeviceInfo("Acme 9000", "gpu", "Vulkan", "1")
SOFTWARE = DeviceInfo("softpipe", "software", "Vulkan", "1")


@pytest.fixture
def machine(monkeypatch):
    def having(*adapters):
        monkeypatch.setattr(selection, "adapters", lambda: dict.fromkeys(adapters))
        selection._find.cache_clear()

    yield having
    selection._find.cache_clear()


def test_the_tests_have_an_adapter():
    """In CI it must be lavapipe: users have it too, and it cuts long loops."""
    info = selection.resolve("gpu")
    assert info.kind in ("gpu", "software")
    if os.environ.get("CI") and info.kind == "software":
        assert (info.name.split()[0], info.backend) == ("llvmpipe", "Vulkan")


def test_auto_prefers_hardware_and_then_the_cpu_runner(machine):
    machine(DISCRETE, SOFTWARE)
    assert [info.kind for info in wgfuse.devices()] == ["gpu", "cpu", "software"]
    assert selection.resolve("auto") == selection.resolve("gpu") == DISCRETE
    machine(SOFTWARE)
    assert selection.resolve("auto").kind == "cpu"
    assert selection.resolve("gpu") == SOFTWARE


def test_names_and_the_environment(machine, monkeypatch):
    machine(DISCRETE, SOFTWARE)
    monkeypatch.setenv("WGFUSE_DEVICE", "SOFT")
    assert selection.resolve() == SOFTWARE
    assert selection.resolve("acme") == DISCRETE
    with pytest.raises(wgfuse.DeviceError, match=r"No device matches 'cuda'.*\n  Acme 9000"):
        selection.resolve("cuda")


def test_asking_for_a_gpu_where_there_is_none(machine):
    machine()
    with pytest.raises(wgfuse.DeviceError, match="No WebGPU adapter was found") as caught:
        selection.select("gpu")
    assert selection.gpu_advice() in str(caught.value)
