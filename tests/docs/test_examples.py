"""Every Python example in the manual runs, and prints what its page shows."""

import builtins
import inspect
import pkgutil
import re
import subprocess
import sys

import pytest
from support.commands import serving
from support.effort import rarely
from support.llm_files import save_safetensors, tiny_model
from support.manual import PAGES, ROOT, examples_in, read, run_examples
from support.mock_hub import mock_hub
from support.network import is_private
from support.rooms import Hub
from support.vocabularies import save_tiny_tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
API_SERVER = "http://localhost:8000/v1"
HUB = "http://localhost:8080"
RAY_CLUSTER = 'address="auto"'
CORE_GUIDES = "map", "monte-carlo", "minimize", "debugging", "speed"

# An example that mentions one of these gets the fixture, which stands in for the real thing. If the
# fixture gives a string, that replaces the mention.
STAND_INS = {
    MODEL: "published_model",
    API_SERVER: "api_server",
    HUB: "hub",
    "https://hub.example.org": "hub",
    "time_limit=600": "short_time_limit",
    RAY_CLUSTER: "local_ray",
    "prices.csv": "price_file",
}


# The examples in docstrings are brief, and take these names for granted.
PRELUDE = """
```python
import numpy as np
import wgfuse

times = np.arange(8.0)
levels = 20 * np.exp(-0.3 * times)
bounds = [(-1, 1)] * 2
cost = lambda x: np.sum(x**2)
```
"""


def text_of(page):
    """A page of the API reference consists of the docstrings of the names that it lists."""
    text = read(page)
    if not (names := re.findall(r"^::: (\S+)", text, re.MULTILINE)):
        return text
    docstrings = [each for name in names for each in docstrings_in(pkgutil.resolve_name(name))]
    return "\n\n".join([PRELUDE, *docstrings])


def docstrings_in(thing):
    yield inspect.getdoc(thing) or ""
    if inspect.isclass(thing) or inspect.ismodule(thing):
        for name, member in vars(thing).items():
            ours = str(getattr(member, "__module__", "")).startswith("wgfuse")
            if not name.startswith("_") and (ours or isinstance(member, property)):
                yield from docstrings_in(member)


def code_in(text):
    return "".join(example.source for example in examples_in(text))


def case(page):
    """Only a thorough run takes the time to build a language model, or to import every extra."""
    return rarely(page) if MODEL in code_in(read(page)) or "/api/" in page else page


# WebRTC and Ray both reach for outside addresses.
PRIVATE = ["docs/guides/islands.md", "docs/guides/ray.md", "docs/reference/api/cluster.md"]
OPEN = [page for page in PAGES if page not in PRIVATE and ("/api/" in page or code_in(read(page)))]


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = save_safetensors(tiny_model("llama"), tmp_path_factory.mktemp("model"))
    return save_tiny_tokenizer(folder)


@pytest.fixture
def published_model(model_folder, tmp_path_factory):
    with mock_hub(tmp_path_factory.mktemp("downloads")) as hub:
        hub.publish(MODEL, model_folder)
        yield


@pytest.fixture
def api_server(model_folder):
    with serving("api", str(model_folder)) as (_, url):
        yield url


@pytest.fixture
def hub(database):
    hub = Hub(database)
    yield hub.url.rstrip("/")
    hub.stop()


@pytest.fixture
def local_ray(tmp_path, monkeypatch):
    # Without this file, Ray asks cloud providers' metadata addresses where it is running.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    monkeypatch.setattr(builtins, "ray", ray, raising=False)  # A docstring does not import it.
    yield '"local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=2**27'
    ray.shutdown()


@pytest.fixture
def short_time_limit():
    return "time_limit=2"


@pytest.fixture
def price_file(tmp_path):
    from wgfuse.workloads import backtest

    prices = backtest.synthetic(steps=400, assets=3)
    rows = [
        ",".join([str(day), *(f"{close:.2f}" for close in closes)])
        for day, closes in zip(prices.dates, prices.closes, strict=True)
    ]
    (tmp_path / "prices.csv").write_text("\n".join(["Date,AAA,BBB,CCC", *rows]))


@pytest.fixture
def run_page(request, tmp_path, monkeypatch):
    def run(page):
        code = code_in(text := text_of(page))
        assert is_private() or not re.search(r"\b(Room|RayCluster|ray)\b", code), (
            "Add it to PRIVATE."
        )
        for mention, fixture in STAND_INS.items():
            if mention in code and (replacement := request.getfixturevalue(fixture)):
                text, code = text.replace(mention, replacement), code.replace(mention, "")
        assert "://" not in code, "Each server that an example calls needs a stand-in."
        monkeypatch.chdir(tmp_path)
        run_examples(page, text)

    return run


@pytest.mark.parametrize("page", [case(page) for page in OPEN])
def test_page(page, run_page):
    run_page(page)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["index", "tutorial", *(f"guides/{it}" for it in CORE_GUIDES)])
def test_a_reader_with_a_gpu_sees_the_same(name, run_page, monkeypatch):
    monkeypatch.setenv("WGFUSE_DEVICE", "gpu")
    run_page(f"docs/{name}.md")


# Ray leaves files open, and warns of what later versions will change.
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning",
    "ignore::FutureWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
)
@pytest.mark.thorough
@pytest.mark.parametrize("page", PRIVATE)
def test_page_in_a_private_network(page, run_page, request):
    if is_private():
        return run_page(page)
    pytest_again = sys.executable, "-m", "pytest", "-q", "--no-chromium", "-pno:cacheprovider"
    command = "sh", ROOT / ".ci" / "private-network", *pytest_again, request.node.nodeid
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nprint(1)\n```\n\n```text\n2\n```", AssertionError),
        ("```python\nx = 1\n```\n\n```text\nKeyError: 1\n```", AssertionError),
        ("```python\n{}[1]\n```\n\n```text\n...\n```", KeyError),
        ("```pycon\n>>> 1 + 1\n3\n```", AssertionError),
        ("- A list:\n\n    ```python\n    undefined\n    ```", NameError),
    ],
)
def test_a_wrong_example_fails(text, error):
    with pytest.raises(error):
        run_examples("page.md", text)
