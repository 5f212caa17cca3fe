"""What a model's files say about generating: where to stop, and how to sample."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from wgfuse.llm.formats.fields import ConfigFields
from wgfuse.llm.sampling import RANGES

SETTINGS = "temperature", "top_k", "top_p", "repetition_penalty"


def read_generation_config(folder: Path) -> ConfigFields:
    path = folder / "generation_config.json"
    return ConfigFields.read(path) if os.path.lexists(path) else ConfigFields({}, path)


def stop_ids(vocabulary: int, places: Iterable[tuple[ConfigFields, str]]) -> tuple[int, ...]:
    """The ids under all these keys. One outside the vocabulary, such as -1, stands for none."""
    found: list[int] = []
    for fields, key in places:
        value = fields.get(key, [])
        ids = value if isinstance(value, list) else [value]
        if not all(type(token) is int for token in ids):
            fields.refuse(key, "a token's id, or a list of them")
        found += [token for token in ids if 0 <= token < vocabulary]
    return tuple(dict.fromkeys(found))


def sampling(fields: ConfigFields, keys: Mapping[str, str] | None = None) -> dict[str, float]:
    """`keys` gives the file's own name for each setting to be read."""
    found: dict[str, float] = {}
    for name, key in (keys or {name: name for name in SETTINGS}).items():
        if key not in fields:
            continue
        if name == "top_k":
            found[name] = max(fields.integer(key, least=-1), 0)
        else:
            least, most = RANGES[name]
            found[name] = round(fields.number(key, least=least, most=most), 6)  # It may be float32.
    if found.get("top_k") == 0:  # No limit.
        del found["top_k"]
    return found


def transformers_sampling(fields: ConfigFields) -> dict[str, float]:
    """Without `do_sample`, transformers takes the likeliest token, but still after the penalty."""
    if fields.flag("do_sample"):
        return {"temperature": 1.0} | sampling(fields)
    return sampling(fields, {"repetition_penalty": "repetition_penalty"})
