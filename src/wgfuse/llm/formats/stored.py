"""`StoredModel`: all that a model's files say, whichever format they have."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wgfuse.llm.config import Config
from wgfuse.llm.weights import Weights

Check = Callable[[Config], object]  # Raises if the model is not worth its download.


@dataclass(frozen=True)
class StoredModel:
    name: str  # A hub name, or the last part of a path: it may be shown to an API's clients.
    config: Config
    weights: Weights = field(repr=False)
    folder: Path | None  # Where the tokenizer's files may lie. A GGUF has `metadata` instead.
    metadata: Mapping[str, Any] = field(repr=False)
    stop_ids: tuple[int, ...]
    # The model's own choices among temperature, top_k, top_p and repetition_penalty.
    sampling: Mapping[str, float]
