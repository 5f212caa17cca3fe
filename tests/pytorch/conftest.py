import pytest
import torch
from support.hostile import hostile
from support.tensors import planning, running_on
from support.tint import complaints

from wgfuse.runtime.stream import CommandStream


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(scope="session", autouse=True)
def dynamo_does_not_time_its_guards():
    """After each compilation it would flush the processor's caches, only to log a latency."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torch._dynamo.guards.profile_guard_manager", lambda *_: 0.0)
        yield


@pytest.fixture(params=["software", "hardware"])
def either_tuning(request):
    """Both kinds of kernel, on whatever adapter there is."""
    with planning(hardware=request.param == "hardware"):
        yield


@pytest.fixture(params=["gpu", "opengl", "hostile"])
def any_driver(request):
    with running_on(hostile() if request.param == "hostile" else request.param):
        yield


@pytest.fixture(scope="session", autouse=True)
def chromium_accepts_every_tensor_kernel(request, tmp_path_factory):
    if request.config.getoption("--no-chromium"):
        yield
        return
    browser, load, sources = request.getfixturevalue("browser"), CommandStream.load, set()

    def recording(stream, kernels):
        sources.update(kernel.source_for("wgsl") for kernel in kernels)
        return load(stream, kernels)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CommandStream, "load", recording)
        yield
    folder = tmp_path_factory.mktemp("tensor-kernels")
    report = []
    for number, (source, found) in enumerate(complaints(browser, folder, sorted(sources)).items()):
        (path := folder / f"{number}.wgsl").write_text(source, encoding="utf-8")
        report += [f"{path}:{line}" for line in found]
    assert report == []
