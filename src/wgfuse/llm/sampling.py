"""`Sampling`: how the next token is chosen."""

from __future__ import annotations

from dataclasses import dataclass

from wgfuse.core import checks

# Each setting's least and greatest value. The wide bounds only keep float32 from overflowing.
RANGES = {
    "temperature": (0, 1000),
    "top_p": (0, 1),
    "repetition_penalty": (0.001, 1000),
    "presence_penalty": (-1000, 1000),
    "frequency_penalty": (-1000, 1000),
}


@dataclass(frozen=True)
class Sampling:
    """The penalties come first, and then the temperature, top-k and top-p, as in transformers."""

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        checked = {name: checks.number(name, getattr(self, name), *RANGES[name]) for name in RANGES}
        checked["top_k"] = checks.integer("top_k", self.top_k, least=0)
        checked["seed"] = checks.integer("seed", self.seed)
        vars(self).update(checked)  # Plain Python numbers take the place of NumPy's.

    @property
    def penalises(self) -> bool:
        return (self.repetition_penalty, self.presence_penalty, self.frequency_penalty) != (1, 0, 0)
