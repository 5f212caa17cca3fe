"""`Sampling`: how the next token is chosen."""

from __future__ import annotations

import numbers
from dataclasses import dataclass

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
        for name, (least, most) in RANGES.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise TypeError(f"`{name}` must be a number, not {value!r}.")
            if not least <= getattr(self, name) <= most:
                raise ValueError(f"`{name}` must be from {least} to {most}, not {value}.")
        whole_number("top_k", self.top_k, least=0)
        whole_number("seed", self.seed)

    @property
    def penalises(self) -> bool:
        return (self.repetition_penalty, self.presence_penalty, self.frequency_penalty) != (1, 0, 0)


def whole_number(name: str, value: object, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"`{name}` must be an integer, not {value!r}.")
    if least is not None and int(value) < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}.")
    return int(value)
