import struct

import gguf
import numpy as np
import pytest
from support.llm_files import Type, save_gguf, tiny_model

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.files import LocalFile
from wgfuse.llm.formats.gguf_header import read_header
from wgfuse.llm.formats.opening import open_model

Kind = gguf.GGUFValueType


@pytest.fixture
def save(tmp_path):
    return lambda **options: save_gguf(tiny_model("llama"), tmp_path / "tiny.gguf", **options)


def test_the_header_agrees_with_the_gguf_package(tmp_path):
    writer = gguf.GGUFWriter(path := tmp_path / "keys.gguf", "llama")
    writer.add_custom_alignment(256)
    for kind in set(Kind) - {Kind.STRING, Kind.ARRAY}:
        value = -5 if kind.name.startswith(("INT", "FLOAT")) else 200
        writer.add_key_value(f"one.{kind.name}", value, kind)
        writer.add_key_value(f"many.{kind.name}", [value, 0], Kind.ARRAY, kind)
    writer.add_array("words", ["", "naïve", "😀" * 400_000, "\0"])  # Longer than one read.
    writer.add_tensor("first", np.arange(3, dtype=np.float32))
    writer.add_tensor("second", np.arange(10, dtype=np.float16).reshape(2, 5))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    header, reader = read_header(LocalFile(path)), gguf.GGUFReader(path)
    keys = [key for key in reader.fields if not key.startswith("GGUF.")]
    assert repr(header.fields.values) == repr({key: reader.fields[key].contents() for key in keys})
    for tensor in reader.tensors:
        assert np.array_equal(header.entries[tensor.name].tensor.floats().squeeze(), tensor.data)


def test_stop_ids_sampling_and_metadata(save):
    keys = {"general.sampling.temp": 0.6, "general.sampling.top_k": 20}
    stored = open_model(save(keys=keys | {"tokenizer.ggml.eot_token_id": 9}))
    assert (stored.stop_ids, stored.sampling) == ((2, 9), {"temperature": 0.6, "top_k": 20})
    assert stored.metadata["llama.block_count"] == 2


def test_version_2_with_no_suffix(save, tmp_path):
    data = save().read_bytes()
    (blob := tmp_path / "sha256-0123").write_bytes(b"GGUF\2" + data[5:])
    stored = open_model(blob)
    assert (stored.name, stored.config.layers) == ("sha256-0123", 2)


def test_any_part_names_a_split_model_and_all_are_needed(save, tmp_path):
    first, last = save(parts=3), tmp_path / "tiny-00003-of-00003.gguf"
    assert open_model(last).config == open_model(tmp_path).config == open_model(first).config
    last.rename(tmp_path / "alone.gguf")
    with pytest.raises(ModelError, match=r"00003-of-00003.gguf is missing"):
        open_model(first)
    with pytest.raises(ModelError, match=r"alone.gguf is part 3 of 3"):
        open_model(tmp_path / "alone.gguf")


def test_another_type_is_refused_by_name(tmp_path):
    model = tiny_model("llama", hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    with pytest.raises(ModelError, match=r"has the type TQ2_0. wgfuse reads these: F32, F16"):
        open_model(save_gguf(model, tmp_path / "tiny.gguf", Type.TQ2_0))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"general.type": "adapter"}, "is a LoRA adapter"),
        ({"llama.expert_count": 8}, "llama.expert_count is 8"),
        ({"llama.attention.causal": False}, "llama.attention.causal is False"),
        ({"llama.attention.head_count_kv": [2, 1]}, r"head_count_kv is \[2, 1\]"),
        ({"llama.attention.value_length": 8}, "16, as for keys"),
        ({"llama.rope.scaling.type": "dynamic"}, "'dynamic' RoPE scaling"),
        ({"llama.rope.scaling.type": "longrope"}, "needs a tensor rope_factors_short"),
        ({"llama.block_count": None}, "does not give llama.block_count"),
        ({"llama.block_count": 1}, "has the tensor 'blk.1."),
        ({"llama.block_count": 3}, "has no tensor blk.2."),
    ],
)
def test_refusals(keys, message, save):
    with pytest.raises(ModelError, match=message) as caught:
        open_model(save(keys=keys))
    assert "tiny.gguf" in str(caught.value)


def start(tensors=0, keys=1, version=3):
    return b"GGUF" + struct.pack("<IQQ", version, tensors, keys)


def text(value):
    return struct.pack("<Q", len(value)) + value


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (start(version=1), "is GGUF version 1"),
        (start(version=3 << 24), "is big-endian"),
        (start(tensors=2**60), "its header claims"),
        (start() + struct.pack("<Q", 2**60), "is cut short"),
        (start() + text(b"k") + struct.pack("<IIQ", Kind.ARRAY, Kind.STRING, 2**40), "claims"),
        (start() + text(b"k") + b"\t\0\0\0" + struct.pack("<IQ", Kind.ARRAY, 1) * 999, "damaged"),
        (start() + text(b"general.architecture") + b"\b\0\0\0" + text(b"gemma"), "'gemma' arch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_headers(data, message, tmp_path):
    (path := tmp_path / "bad.gguf").write_bytes(data)
    with pytest.raises(ModelError, match=message):
        open_model(path)
