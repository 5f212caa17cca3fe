import time

import numpy as np
import pytest
from huggingface_hub import constants
from support.llm_files import Type, save_gguf, tiny_model

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats import download_bar
from wgfuse.llm.formats.opening import open_model

TEXT = {"tokenizer.json": b"{}", "chat_template.jinja": b"{{ messages }}"}
CLUTTER = dict.fromkeys(
    ["onnx/model.onnx", "pytorch_model.bin", "consolidated.safetensors", "old/model.safetensors"],
    b"never wanted",
)


def same(one, other):
    return np.array_equal(one.weights.head.floats(), other.weights.head.floats())


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("form", ["single", "sharded", "mlc", "gguf"])
def test_only_what_is_needed_is_downloaded_and_only_once(form, mirror, hub, originals, capfd):
    hub.gives_sizes = hub.gives_ranges = not mirror
    hub.publish("org/tiny", originals / form, extra=TEXT | CLUTTER)
    stored = open_model("org/tiny")
    assert stored.name == "org/tiny" and same(stored, open_model(originals / form))
    wanted = [path.name for path in (originals / form).iterdir()]
    assert sorted(hub.downloads) == sorted(wanted + ([] if form == "gguf" else [*TEXT]))
    assert form == "gguf" or (stored.folder / "tokenizer.json").exists()
    hub.requests.clear()
    assert same(open_model("org/tiny"), stored)
    assert len(hub.requests) == 1
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("form", ["single", "mlc", "gguf"])
def test_the_check_comes_before_the_weights(form, hub, originals):
    def check(config):
        raise MemoryError(config.layers)

    hub.publish("org/tiny", originals / form)
    with pytest.raises(MemoryError, match="2"):
        open_model("org/tiny", check=check)
    assert set(hub.downloads) <= {"config.json", "mlc-chat-config.json"}


def test_refusals_come_before_the_weights(hub, models, edit):
    edit(models / "single" / "config.json", quantization_config={"quant_method": "awq"})
    hub.publish("org/awq", models / "single")
    with pytest.raises(ModelError, match="quantised by 'awq'"):
        open_model("org/awq")
    save_gguf(tiny_model("llama"), models / "gguf" / "tiny-MXFP4.gguf", Type.MXFP4)
    hub.publish("org/gguf", models / "gguf")
    with pytest.raises(ModelError, match="has the type MXFP4"):
        open_model("org/gguf:MXFP4")
    assert hub.downloads == ["config.json"]


def test_choosing_among_gguf_files(hub, models):
    folder = models / "gguf"
    for name in ("tiny-Q4_0_L.gguf", "tiny.BF16.gguf", "mmproj-F16.gguf"):
        save_gguf(tiny_model("llama"), folder / name, keys={"general.name": name})
    (folder / "F16").mkdir()
    save_gguf(tiny_model("qwen2"), folder / "F16" / "tiny-F16.gguf", Type.F16, parts=2)
    hub.publish("org/tiny", folder, extra={"config.json": b"{}", "../escape.gguf": b"GGUF"})
    with pytest.raises(ModelError) as caught:
        open_model("org/tiny")
    assert str(caught.value).splitlines() == [
        "org/tiny has several GGUF files. "
        "Name one of these, in full or by an ending such as :Q4_K_M.",
        "  org/tiny/F16/tiny-F16-00001-of-00002.gguf",
        "  org/tiny/tiny-Q4_0.gguf",
        "  org/tiny/tiny-Q4_0_L.gguf",
        "  org/tiny/tiny.BF16.gguf",
    ]
    for source, files in {
        "org/tiny:q4_0": ["tiny-Q4_0.gguf"],
        "org/tiny:F16": [f"F16/tiny-F16-0000{part}-of-00002.gguf" for part in (1, 2)],
        "hf://org/tiny/tiny.BF16.gguf": ["tiny.BF16.gguf"],
    }.items():
        hub.downloads.clear()
        assert open_model(source).name == source.removeprefix("hf://")
        assert hub.downloads == files
    with pytest.raises(ModelError, match=r"has no file '../escape.gguf'"):
        open_model("org/tiny/../escape.gguf")


@pytest.mark.parametrize("cause", ["unreachable", "HF_HUB_OFFLINE"])
@pytest.mark.parametrize("form", ["sharded", "gguf"])
def test_offline(form, cause, hub, originals, monkeypatch):
    hub.publish("org/tiny", originals / form)
    online = open_model("org/tiny")
    hub.down = True
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", cause == "HF_HUB_OFFLINE")
    assert same(open_model("org/tiny"), online)
    with pytest.raises(ModelError, match="org/other is neither a folder here nor in the cache"):
        open_model("org/other")
    with pytest.raises(ModelError, match="so only the cache was read"):
        open_model("org/tiny:Q8_0")
    assert bool(hub.requests) == (cause == "unreachable")


def test_a_cut_download_recovers_and_spares_the_last_good_one(hub, originals, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # Between the client's own retries.
    hub.publish("org/tiny", originals / "mlc")
    old = open_model("org/tiny")
    hub.publish("org/tiny", originals / "single")
    hub.cut = {"model.safetensors"}
    with pytest.raises(ModelError, match=r"org/tiny/model.safetensors could not be downloaded"):
        open_model("org/tiny")
    hub.down = True
    assert same(open_model("org/tiny"), old)
    hub.down, hub.cut = False, set()
    assert same(open_model("org/tiny"), open_model(originals / "single"))


def test_a_file_cut_short_in_the_cache_is_fetched_again(hub, originals):
    hub.publish("org/tiny", originals / "single")
    (open_model("org/tiny").folder / "model.safetensors").write_bytes(b"half")
    assert same(open_model("org/tiny"), open_model(originals / "single"))


def test_revisions(hub, originals):
    hub.publish("org/tiny", originals / "single")
    commit = hub.publish("org/tiny", originals / "mlc", branch="refs/pr/1")
    for hub.down in (False, True):
        for revision in ("refs/pr/1", commit):
            assert same(open_model("org/tiny", revision), open_model(originals / "mlc"))
    hub.down = False
    with pytest.raises(ModelError, match="org/tiny has no branch, tag or commit 'v9'"):
        open_model("org/tiny", "v9")
    with pytest.raises(ModelError, match="is not the name of a branch"):
        open_model("org/tiny", "../../v9")


@pytest.mark.parametrize("form", ["single", "gguf"])
def test_missing_and_gated_models(form, hub, originals):
    hub.publish("org/tiny", originals / form)
    hub.gated.add("org/tiny")
    with pytest.raises(ModelError, match=r"org/tiny is gated. Ask for access"):
        open_model("org/tiny")
    with pytest.raises(ModelError, match=r"org/tinny is neither a folder .* Check the spelling"):
        open_model("org/tinny")


def test_progress_goes_to_stderr(hub, originals, capfd, monkeypatch):
    monkeypatch.setattr(download_bar, "MIN_BYTES", 10_000)
    hub.publish("org/tiny", originals / "single")
    open_model("org/tiny", progress=True)
    size = (originals / "single" / "model.safetensors").stat().st_size / 1000
    out, err = capfd.readouterr()
    assert out == "" and "org/tiny" in err and f"{size:.1f}/{size:.1f} kB" in err


def test_the_bar_counts_and_takes_its_label_literally(capfd):
    with (
        pytest.raises(KeyboardInterrupt),
        download_bar.download_bar("[/a]", 4_000_000, True) as bar,
    ):
        bar(total=4_000_000, initial=1_000_000).update(2_000_000)
        raise KeyboardInterrupt
    err = capfd.readouterr().err
    assert "[/a]" in err and "3.0/4.0 MB" in err


@pytest.mark.parametrize(("size", "shown"), [(861, False), (4_000_000, True)])
def test_a_download_of_unknown_size_has_a_bar_only_if_it_is_large(capfd, size, shown):
    with download_bar.download_bar("org/tiny", 0, True) as bar:
        bar(total=size).update(size)
    assert bool(capfd.readouterr().err) == shown
