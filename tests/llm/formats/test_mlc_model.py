import json

import numpy as np
import pytest

from wgfuse.core.errors import ModelError
from wgfuse.llm.formats.opening import open_model


@pytest.fixture
def folder(models):
    return models / "mlc"


def change_record(folder, name, data=b"", **changes):
    index = json.loads((path := folder / "ndarray-cache.json").read_text())
    shard, record = next(
        (shard, record)
        for shard in index["records"]
        for record in shard["records"]
        if record["name"] == name
    )
    record.update(changes)
    path.write_text(json.dumps(index))
    with (folder / shard["dataPath"]).open("r+b") as file:
        file.seek(record["byteOffset"])
        file.write(data)


def test_every_nibble_keeps_its_value(folder):
    words = np.array([0x76543210, 0xFEDCBA98, 0x89ABCDEF, 0x01234567], "<u4")
    change_record(folder, "lm_head.q_weight", words.tobytes())
    change_record(folder, "lm_head.q_scale", np.float16(-0.25).tobytes())
    wanted = [(nibble - 7) * -0.25 for nibble in [*range(16), *reversed(range(16))]]
    assert open_model(folder).weights.head.floats(0, 1)[0, :32].tolist() == wanted


def test_float32_records_hold_their_top_halves(folder):
    values = np.arange(64, dtype="<f4")
    change_record(folder, "model.norm.weight", values.view("<u2")[1::2].tobytes(), dtype="float32")
    assert np.array_equal(open_model(folder).weights.norm.floats()[0], values)


def test_the_newer_index_and_the_chat_settings(folder, edit):
    (folder / "ndarray-cache.json").rename(folder / "tensor-cache.json")
    settings = {"temperature": 0.7, "top_p": 0.9}
    edit(folder / "mlc-chat-config.json", conv_template={"stop_token_ids": [5, 6]}, **settings)
    edit(folder / "mlc-chat-config.json", eos_token_id=2)
    stored = open_model(folder)
    assert (stored.stop_ids, stored.sampling) == ((5, 6, 2), settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"quantization": "q3f16_1"}, "MLC's 'q3f16_1' quantisation"),
        ({"model_type": "gemma2"}, "'gemma2' architecture"),
        ({"model_config": None}, "does not give model_config"),
    ],
)
def test_refused_configs(changes, message, folder, edit):
    edit(folder / "mlc-chat-config.json", **changes)
    with pytest.raises(ModelError, match=message):
        open_model(folder)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"byteOffset": 2**40}, "is cut short or damaged"),
        ({"nbytes": 7}, "nbytes is 7"),
        ({"shape": [2, 300]}, "a float16 q_scale for each 32 weights"),
        ({"dtype": "float8"}, "dtype is 'float8'"),
    ],
)
def test_refused_records(changes, message, folder):
    change_record(folder, "lm_head.q_scale", **changes)
    with pytest.raises(ModelError, match=message):
        open_model(folder)


def test_a_shard_cannot_lie_outside_the_folder(folder, edit):
    edit(folder / "ndarray-cache.json", records=[{"dataPath": "../single/config.json"}])
    with pytest.raises(ModelError, match="outside its folder"):
        open_model(folder)
