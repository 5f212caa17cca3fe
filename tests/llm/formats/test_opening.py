"""Sources on this machine. Each test has a mock hub, to show that it is never asked."""

import shutil
from pathlib import Path

import pytest

from wgfuse.core.errors import ModelError, WgfuseWarning
from wgfuse.llm.formats.opening import open_model


@pytest.fixture(autouse=True)
def at_home(models, hub, monkeypatch):
    monkeypatch.chdir(models)
    monkeypatch.setenv("HOME", str(models))
    yield
    assert hub.requests == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("single", "single"),
        ("~/single/", "single"),
        ("single/config.json", "single"),
        ("single/model.safetensors", "single"),
        ("mlc/mlc-chat-config.json", "mlc"),
        ("gguf", "gguf"),
        ("gguf:q4_0", "gguf:q4_0"),
        (Path("gguf/tiny-Q4_0.gguf"), "tiny-Q4_0.gguf"),
    ],
)
def test_spellings(source, name):
    seen = []
    stored = open_model(source, check=seen.append)
    assert (stored.name, seen) == (name, [stored.config])


def test_the_current_folder_has_a_name(monkeypatch):
    monkeypatch.chdir("single")
    assert open_model(".").name == open_model("config.json").name == "single"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "No model was named"),
        ("singel", r"no file or folder singel. Did you mean single\?"),
        ("./absent/model", "no file or folder"),
        ("/absent/model", "no file or folder"),
        ("~/absent", "no file or folder"),
        ("absent/model.gguf", "no file or folder"),
        ("absent/deeper/model", "no file or folder"),
        ("C:\\absent\\model", "no file or folder"),
        ("null\0/byte", "no file or folder"),
        (Path("absent/model"), "no file or folder"),
        ("gguf/absent", "on the hub, write hf://gguf/absent"),
        ("hf://one", "not a valid name"),
        ("http://127.0.0.1/org/repo", "is a web address"),
        ("gguf:Q8_0", "no GGUF file for 'Q8_0'"),
        ("single:Q8_0", "no GGUF file to choose"),
        ("single/generation_config.json", "neither a GGUF file nor"),
        (".", "holds no model"),
    ],
)
def test_mistakes(source, message):
    with pytest.raises(ModelError, match=message):
        open_model(source)


def test_a_folder_has_no_revisions():
    with pytest.raises(ModelError, match="Only models on the hub have revisions"):
        open_model("single", revision="v2")


def test_a_named_file_is_never_swapped_for_its_neighbour():
    shutil.copy("single/model.safetensors", "single/tuned.safetensors")
    with pytest.raises(ModelError, match="is no part of its folder's model"):
        open_model("single/tuned.safetensors")


@pytest.mark.parametrize("source", ["single", "single/pytorch_model.bin"])
def test_pickles_are_never_loaded(source):
    Path("single/model.safetensors").unlink()
    Path("single/pytorch_model.bin").write_bytes(b"PK\3\4")
    with pytest.raises(ModelError, match="never loads PyTorch's pickle files"):
        open_model(source)


def test_a_lora_adapter():
    Path("single/adapter_config.json").write_text('{"base_model_name_or_path": "org/base"}')
    with pytest.warns(WgfuseWarning, match="does not apply"):
        open_model("single")
    Path("single/model.safetensors").rename("single/adapter_model.safetensors")
    with pytest.raises(ModelError, match="is a LoRA adapter for 'org/base'"):
        open_model("single")
