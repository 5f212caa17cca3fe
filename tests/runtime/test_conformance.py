"""A device proves itself once. One that fails is worked round or refused, and never trusted."""

import ctypes.util
import re
from types import SimpleNamespace

import numpy as np
import pytest
import wgpu
from wgpu.backends.wgpu_native import extras

import wgfuse
from wgfuse.conformance import report, suite
from wgfuse.core.tuning import FLOAT64, INT64, SUBGROUPS
from wgfuse.llm import Model
from wgfuse.runtime import adapters, checks, gpu, selection
from wgfuse.runtime.device import DeviceInfo
from wgfuse.runtime.verdicts import DeviceRefused, Verdict

FAULTY = DeviceInfo("Acme 9000", "gpu", "Vulkan", "1")
FEW_CASES = "float32: the order of operations", "float64: operators, infinity and NaN"


@pytest.fixture
def faulty(monkeypatch, tmp_path):
    """Makes the machine's best adapter one that compiles `wrong` where a kernel says `right`."""
    adapter, usual, swaps = next(iter(selection.adapters().values())), gpu.GpuDevice._source, {}

    def source(device, kernel):
        text = usual(device, kernel)
        for right, wrong in swaps.items():
            text = text.replace(right, wrong)
        return text

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(selection, "adapters", lambda: {FAULTY: adapter})
    monkeypatch.setattr(gpu.GpuDevice, "_source", source)
    monkeypatch.setattr(suite, "EVERYWHERE", {it: suite.EVERYWHERE[it] for it in FEW_CASES})
    monkeypatch.setattr(suite, "cases_for_adapters", suite.EVERYWHERE.copy)
    selection.close(FAULTY)
    yield swaps
    selection.close(FAULTY)


@pytest.fixture
def examinations(monkeypatch):
    usual, made = checks.examine, []
    monkeypatch.setattr(checks, "examine", lambda *args: made.append(args) or usual(*args))
    return made


def test_mesa_is_found_out_and_nvidia_pays_nothing():
    device = selection.select("gpu")
    assert device.verdict[:2] == (not device.info.name.startswith("NVIDIA"), ())
    opengl = selection.open_adapter(selection.resolve("opengl"), Verdict(strict=True))
    assert checks.examine(opengl, [], fast_math=False).strict
    assert selection.select("opengl").verdict == Verdict(strict=True)


def test_a_driver_is_checked_once(faulty, examinations, monkeypatch):
    selection.open_adapter(FAULTY)
    selection.open_adapter(FAULTY)
    assert len(examinations) == 1
    adapter = selection.adapters()[FAULTY]
    gpu.GpuDevice(DeviceInfo("Acme 9000", "gpu", "Vulkan", "2"), adapter)
    monkeypatch.setattr(wgpu, "__version__", "99")
    selection.open_adapter(FAULTY)
    assert len(examinations) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:20] + bytes(9) + data[29:],
        lambda data: data.replace(b"[true", b"[false"),
        lambda data: b"[1]",
        lambda data: b'{"verdict": [1, 2, 3, 4]}',
    ],
)
def test_a_damaged_verdict_is_not_believed(damage, faulty, tmp_path):
    faulty["wg_fence(big + small) - same"] = "select(small, 0.0, wg_strict)"
    assert selection.open_adapter(FAULTY).verdict.strict
    (path,) = tmp_path.glob("wgfuse/devices/*.json")
    path.write_bytes(damage(path.read_bytes()))
    assert selection.open_adapter(FAULTY).verdict.strict


def test_a_verdict_that_cannot_be_kept_only_costs_time(faulty, tmp_path):
    (tmp_path / "wgfuse").write_text("It is no folder.")
    assert wgfuse.fuse(lambda x: x + 1).map([1], device="gpu") == 2


@pytest.mark.parametrize(
    ("right", "wrong", "feature"),
    [
        ("has_words(a * b,", "has_words(a * a,", INT64),
        ("given(n * 7.0lf) / given(n)", "f64(f32(n * 7.0lf)) / given(n)", FLOAT64),
        ("floor(given(", "no_such_function(given(", FLOAT64),
        ("subgroupShuffleXor(own, 1 + zero)", "own", SUBGROUPS),
    ],
)
def test_a_feature_that_fails_is_not_used(right, wrong, feature, faulty):
    faulty[right] = wrong
    device = selection.select("gpu")
    assert device.verdict.unused == (feature,)
    assert feature not in device.features
    assert wgfuse.fuse(lambda x: x / 3).map([2.0**60], device="gpu") == 2.0**60 / 3


def test_a_device_that_fails_the_baseline_is_refused(faulty):
    faulty["a % b"] = "a % b + 1"
    increment = wgfuse.fuse(lambda x: x + 1)
    with pytest.warns(UserWarning, match="gives wrong answers.*integers are exact.*Using CPU"):
        assert increment.map([1]) == 2
    assert increment.map([2]) == 3
    for choice in "gpu", "acme", FAULTY:
        with pytest.raises(wgfuse.DeviceError, match="wgfuse devices --test"):
            increment.map([1], device=choice)
    found = suite.run(FAULTY)
    assert "FAILED  short form: integers are exact" in report.as_text(found)
    assert not report.as_json(found)["ok"]


def test_the_suite_finds_a_workaround_and_later_runs_use_it(faulty):
    faulty["return floor(x);"] = "return f64(floor(f32(x)));"
    assert selection.select("gpu").verdict.unused == ()
    text = report.as_text(suite.run(FAULTY))
    assert "mended  float64: operators" in text
    assert "`floor(a)`" in text
    assert re.search("right answers, as wgfuse uses it: .*float64 is done in integers.", text)
    assert wgfuse.fuse(lambda x: np.floor(x)).map([1e9 + 1.5], device="gpu") == 10**9 + 1


def test_the_suite_refuses_what_it_cannot_mend_until_that_passes(faulty, monkeypatch):
    monkeypatch.delitem(suite.EVERYWHERE, FEW_CASES[1])
    faulty["wg_rounded("] = "wg_rounded(1.0 + "
    faulty["fn wg_rounded(1.0 + "] = "fn wg_rounded("
    assert suite.run(FAULTY).verdict.refused
    with pytest.raises(DeviceRefused, match="float32: the order of operations"):
        selection.select("gpu")
    faulty.clear()
    assert not suite.run(FAULTY).verdict.refused
    assert selection.select("gpu").info == FAULTY


@pytest.fixture
def windows(monkeypatch):
    """One GPU, which wgpu lists under three back ends."""
    names = {"device": "Acme", "description": "1", "adapter_type": "DiscreteGPU"}
    found = [
        SimpleNamespace(info=names | {"backend_type": it}) for it in ("OpenGL", "D3D12", "Vulkan")
    ]
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", lambda: found)
    monkeypatch.setattr(adapters, "_has_dxc", False)
    monkeypatch.setattr(adapters, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize("dxc", [None, r"C:\SDK\dxcompiler.dll"])
def test_windows_prefers_vulkan_and_then_dxc(dxc, windows, monkeypatch):
    asked = []
    monkeypatch.setattr(ctypes.util, "find_library", {"dxcompiler": dxc}.get)
    monkeypatch.setattr(extras, "set_instance_extras", lambda **options: asked.append(options))
    vulkan, direct3d, opengl = adapters.find_adapters()
    assert [it.backend for it in (vulkan, direct3d, opengl)] == ["Vulkan", "D3D12", "OpenGL"]
    assert asked == [{"dx12_compiler": "dxc", "dxc_path": dxc}] * bool(dxc)
    assert adapters.uses_fxc(direct3d) == (not dxc)
    assert list(map(adapters.has_fast_math, [vulkan, direct3d, opengl])) == [False, True, True]


@pytest.mark.parametrize("fxc", [False, True])
def test_fxc_is_not_given_a_loop_whose_barriers_depend_on_its_tokens(fxc, modest_gpu):
    modest_gpu.restricts_barriers = fxc
    model = Model.random(16, 1, 1, context=8, device=modest_gpu)
    assert model._engines.choose(1, 64) == ("layered" if fxc else "workgroup")
