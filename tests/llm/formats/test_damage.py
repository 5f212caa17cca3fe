"""Whatever has happened to a file, the model either opens or gives a `ModelError`."""

import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.opening import open_model

BINARIES = "single/model.safetensors", "gguf/tiny-Q4_0.gguf", "mlc/params_shard_0.bin"
TEXTS = (
    "single/config.json",
    "single/generation_config.json",
    "sharded/model.safetensors.index.json",
    "mlc/mlc-chat-config.json",
    "mlc/ndarray-cache.json",
)
HEADER = 2200  # Bytes. It covers the tiny models' headers.
ODD_VALUES = [None, True, 0, -1, 1, 3, 2**31 - 1, 10**400, 0.5, 1e-320, float("inf"), float("nan")]
ODD_VALUES += ["", "\0", "\ud800", "x" * 300, "yarn", "phi3", "qwen2", [], [[]], [0], {}, {"a": {}}]


@pytest.fixture(scope="module")
def scratch(originals, tmp_path_factory):
    return shutil.copytree(originals, tmp_path_factory.mktemp("damage") / "models")


def assert_sound_or_refused(path, data):
    before = path.read_bytes()
    path.write_bytes(data)
    try:
        stored = open_model(path.parent)
    except ModelError as error:
        assert str(path.parent) in str(error) and len(str(error)) < 1000
    else:
        config, weights = stored.config, stored.weights
        assert np.isfinite(config.rope.frequencies).all()
        assert len(weights.layers) == len(config.windows) == config.layers
        assert len(weights.head.read(0, config.vocabulary)) == config.vocabulary
    finally:
        path.write_bytes(before)


@pytest.mark.parametrize("name", BINARIES + TEXTS)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>502</title>", "is a web page"),
        (b"[" * 5000, "not valid JSON|is not a|cut short"),
    ],
    ids=["empty", "pointer", "page", "brackets"],
)
def test_stand_ins(name, data, message, models):
    (path := models / name).write_bytes(data)
    with pytest.raises(ModelError, match=message) as caught:
        open_model(path.parent)
    assert str(path) in str(caught.value)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no such pipes")
@pytest.mark.parametrize("name", BINARIES + TEXTS[:1])
def test_a_pipe_is_not_waited_for(name, models):
    (path := models / name).unlink()
    os.mkfifo(path)
    with pytest.raises(ModelError, match="is not a file"):
        open_model(path.parent)


@given(st.sampled_from(BINARIES), st.integers(0, HEADER) | st.integers(-9000, -32))
def test_any_cut_is_noticed(scratch, name, length):
    """But for a cut within the padding that ends a GGUF."""
    before = (path := scratch / name).read_bytes()
    path.write_bytes(before[:length])
    try:
        with pytest.raises(ModelError, match=path.name):
            open_model(path.parent)
    finally:
        path.write_bytes(before)


@settings(max_examples=200)
@given(st.sampled_from(BINARIES[:2] + TEXTS), st.randoms(use_true_random=True))
def test_changed_bytes(scratch, name, random):
    data = bytearray((scratch / name).read_bytes())
    for _ in range(random.randint(1, 3)):
        byte = random.choice([0, 1, 255, ord("9"), random.randrange(256)])
        data[random.randrange(min(len(data), HEADER))] = byte
    assert_sound_or_refused(scratch / name, data)


@settings(max_examples=200)
@given(st.sampled_from(TEXTS), st.sampled_from(ODD_VALUES), st.randoms(use_true_random=True))
def test_changed_values(scratch, name, value, random):
    holder = root = json.loads((scratch / name).read_text())
    while True:
        key = random.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not isinstance(holder[key], dict | list) or random.random() < 0.2:
            break
        holder = holder[key]
    holder[key] = value
    assert_sound_or_refused(scratch / name, json.dumps(root).encode())
