import gc
import os
import shutil
import tempfile
import zlib
from contextlib import closing
from functools import partial

import pytest
from hypothesis import HealthCheck, settings
from support.effort import THOROUGH, quick_subset
from support.hostile import hostile
from support.memory import free_if_grown
from support.stack import on_a_long_stack
from support.swiftshader import load_with_the_other_drivers
from support.tint import complaints
from support.vocabularies import save_each_family

from wgfuse.compiler.ir.verifier import verify
from wgfuse.compiler.passes import manager
from wgfuse.compiler.targets import gpu as gpu_target
from wgfuse.runtime import gpu, selection

LOOSE_DRIVERS = "opengl", "hostile"
RUN_CACHE = "WGFUSE_TEST_CACHE"  # The variable that names the folder of this run's kernels.

# With a worker on each core, PyTorch's own threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

manager.OBSERVERS.append(lambda kernel, step: verify(kernel))
load_with_the_other_drivers()

# The compiler makes many small objects, so collections would otherwise be frequent.
gc.set_threshold(100_000, 50, 100)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _is_large_when_emulated(item):
    """Loose drivers do float64 in integers, and Mesa's OpenGL needs gigabytes to compile much."""
    if not item.get_closest_marker("large_in_float64"):
        return False
    return item.callspec.params["device"] in LOOSE_DRIVERS and "float32" not in item.callspec.id


def pytest_addoption(parser):
    parser.addoption(
        "--no-chromium", action="store_true", help="do not have Chromium check the tests' kernels"
    )


def pytest_configure(config):
    """All the processes of a run share their compiled kernels, and no other run sees those.

    Mesa reads its setting as it loads, which may happen while the tests are being collected. Its
    other settings stay as users have them: `GALLIVM_PERF=nopt` saves nothing on a usual kernel.
    """
    if RUN_CACHE not in os.environ:  # A worker inherits it, as does any pytest that a test starts.
        folder = tempfile.TemporaryDirectory(prefix="wgfuse-tests-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        os.environ[RUN_CACHE] = folder.name
    os.environ["MESA_SHADER_CACHE_DIR"] = os.environ[RUN_CACHE]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
    yield  # The options -k and -m go first, so that the quick run samples from what they chose.
    possible = [item for item in items if not _is_large_when_emulated(item)]
    kept = set(possible) if THOROUGH else quick_subset(possible)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


def pytest_collection_finish():
    """What has been imported stays for good, so the garbage collector need not walk it again."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    item.runtest = partial(on_a_long_stack, item.runtest)


def pytest_runtest_logfinish():
    free_if_grown()


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """No test may lean on the user's settings, or on kernels that an earlier run compiled."""
    os.environ["XDG_CACHE_HOME"] = os.environ[RUN_CACHE]
    os.environ.pop("WGFUSE_DEVICE", None)


def pytest_generate_tests(metafunc):
    """A test marked `numeric` also meets two drivers that treat floats loosely."""
    marks = metafunc.definition.iter_markers("parametrize")
    if "device" in metafunc.fixturenames and not any("device" in it.args[0] for it in marks):
        loose = LOOSE_DRIVERS if metafunc.definition.get_closest_marker("numeric") else ()
        metafunc.parametrize("device", ["gpu", "cpu", *loose], indirect=True)


@pytest.fixture
def device(request):
    """Each runner in turn. With no such adapter, a test fails: it never skips."""
    if request.param == "hostile":  # Half of the tests get each kind.
        return hostile(["unfused", "fused"][zlib.crc32(request.node.name.encode()) % 2])
    return request.param


@pytest.fixture
def modest_gpu():
    """A device of its own, with no more than a browser's default limits."""
    info, adapter = next(iter(selection.adapters().items()))
    return gpu.GpuDevice(info, adapter, gpu.DEFAULT_LIMITS)


@pytest.fixture
def database(tmp_path):
    from wgfuse.hub.database import Database

    with closing(Database(tmp_path / "hub.db")) as database:
        yield database


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    return save_each_family(tmp_path_factory.mktemp("tokenizers"))


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    path = os.environ.get("CHROMIUM") or next(filter(None, found), None)
    assert path, (
        "These tests need Chromium on PATH, or its path in CHROMIUM. To do without, run "
        '`pytest --no-chromium -m "not browser"`.'
    )
    flags = "--enable-unsafe-webgpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags.split())


@pytest.fixture
def tab(browser):
    """Its console must stay clean, and it may ask only the origin of its page for anything.

    A test that expects some noise takes it out of `tab.noise`.
    """
    with browser.new_page() as page:
        page.noise, page.requests = [], []
        page.set_default_timeout(240_000)
        page.on("console", lambda message: page.noise.append(message.text))
        page.on("pageerror", lambda error: page.noise.append(error))
        page.on("request", lambda request: page.requests.append((request.method, request.url)))
        yield page
        home = page.url if page.url.startswith("file:") else page.url.rpartition("/")[0] + "/"
    assert page.noise == []
    assert [it for it in page.requests if it[0] != "GET" or not it[1].startswith(home)] == []


@pytest.fixture(scope="session", autouse=True)
def chromium_accepts_every_kernel(request, tmp_path_factory):
    """Its WGSL compiler is stricter than wgpu's. It gets all that this process's tests wrote."""
    if request.config.getoption("--no-chromium"):
        yield
        return
    browser, emit, authors = request.getfixturevalue("browser"), gpu_target.emit_wgsl, {}

    def recording(kernel, tuning):
        emitted = emit(kernel, tuning)
        # A page gets no subgroups and none of NVIDIA's quotients, and emulates 64-bit numbers.
        shuffles = kernel.lanes > 1 and not (kernel.workgroup and kernel.subgroup == 1)
        if not shuffles and "_ordinary_f64(" not in emitted.source:
            plain = (
                emit(kernel, tuning._replace(int64=False, float64=False))
                if emitted.requires
                else emitted
            )
            authors.setdefault(plain.source, os.environ.get("PYTEST_CURRENT_TEST"))
        return emitted

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu_target, "emit_wgsl", recording)
        yield
    folder = tmp_path_factory.mktemp("kernels")
    report = []
    for number, (source, found) in enumerate(complaints(browser, folder, authors).items()):
        (path := folder / f"{number}.wgsl").write_text(source, encoding="utf-8")
        report += [f"A kernel of {authors[source]}:", *(f"  {path}:{line}" for line in found)]
    if report:
        pytest.fail("\n".join(["Chromium does not accept these kernels.", *report]), pytrace=False)
