"""Checks the arguments of `generate` and `chat`."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from wgfuse.core import checks
from wgfuse.llm.sampling import Sampling

_ONE = " Give one prompt, or use `generate_batch`."
_HINTS: dict[type, str] = {list: _ONE, str: _ONE, dict: " For messages, use `chat`."}


class Options(TypedDict, total=False):
    """One that is None, or left out, is the model's own choice, or else has no effect."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    seed: int | None
    stop_ids: Iterable[int] | None


def sampling_from(options: Options, defaults: Mapping[str, float]) -> Sampling:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        known = ", ".join(["max_tokens", *Options.__annotations__])
        raise TypeError(f"There is no option `{unknown[0]}`. The options include {known}.")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given.pop("stop_ids", None)
    return Sampling(**{"seed": secrets.randbits(64), **defaults, **given})


def stop_strings(stop: str | Iterable[str] | None) -> Sequence[str]:
    if stop is None:
        return []
    strings = list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str) else [stop]
    if not all(isinstance(each, str) for each in strings):
        raise TypeError(f"`stop` must be a string or strings, not {stop!r}. Ids go in `stop_ids`.")
    if "" in strings:
        raise ValueError("A `stop` string cannot be empty.")
    return strings


def prompts_in(batch: object) -> list[Any]:
    """Texts or lists of ids, or an array or a tensor of two dimensions."""
    if isinstance(batch, str | bytes | Mapping) or not isinstance(batch, Iterable):
        raise TypeError(
            f"`prompts` must be a list of prompts, not {type(batch).__name__}. For one, use "
            "`generate`."
        )
    return list(batch.tolist() if hasattr(batch, "tolist") else batch)


def token_ids(name: str, given: object, vocabulary: int, most: int | None = None) -> list[int]:
    """A list, an array or a tensor of one dimension. Only its first `most` are read."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise TypeError(f"`{name}` must be token ids, not {type(given).__name__}.")
    items: Any = given
    if hasattr(items, "tolist"):
        items = (items[:most] if getattr(items, "ndim", 0) else items).tolist()
    ids = list(itertools.islice(items, most)) if isinstance(items, Iterable) else [items]
    for token in ids:
        if type(token) is not int and not checks.is_integer(token):
            hint = _HINTS.get(type(token), "")
            raise TypeError(f"`{name}` must hold integers, not {type(token).__name__}.{hint}")
        if not 0 <= token < vocabulary:
            raise ValueError(
                f"`{name}` has the token {token}, but the model's ids are 0 to {vocabulary - 1}."
            )
    return list(map(int, ids))
