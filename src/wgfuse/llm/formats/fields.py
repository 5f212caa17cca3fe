"""`ConfigFields`: settings from a file, each checked as it is read."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from wgfuse.core.errors import ModelError
from wgfuse.llm.json_files import read_json

MAX_INTEGER = 2**31 - 1
MIN_NUMBER, MAX_NUMBER = 1e-15, 1e15  # The product of any two is an ordinary float32.

_brief = reprlib.Repr()
_brief.maxstring, _brief.maxlevel = 100, 1
quoted = _brief.repr  # For a file's own text, which may be long or hold control characters.


class ConfigFields:
    """A null counts as a missing key. A key that has no default must be there."""

    def __init__(self, values: Mapping[str, Any], file: object, prefix: str = "") -> None:
        self.values = values
        self.file = file
        self.prefix = prefix

    @classmethod
    def read(cls, path: Path) -> ConfigFields:
        return cls(read_json(path), path)

    def __contains__(self, key: str) -> bool:
        return self.values.get(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        if key in self:
            return self.values[key]
        if default is None:
            raise ModelError(f"{self.file} does not give {self.prefix}{key}.")
        return default

    def refuse(self, key: str, wanted: str) -> NoReturn:
        found = quoted(self.values.get(key))
        raise ModelError(f"In {self.file}, {self.prefix}{key} is {found}. It must be {wanted}.")

    def integer(
        self, key: str, default: int | None = None, least: int = 1, most: int = MAX_INTEGER
    ) -> int:
        value = self.get(key, default)
        if not (_within(value, least, most) and value == int(value)):
            self.refuse(key, f"a whole number from {least:,} to {most:,}")
        return int(value)

    def number(
        self,
        key: str,
        default: float | None = None,
        least: float = MIN_NUMBER,
        most: float = MAX_NUMBER,
    ) -> float:
        value = self.get(key, default)
        if not _within(value, least, most):
            self.refuse(key, f"a number from {least:g} to {most:g}")
        return float(value)

    def factors(self, key: str, count: int) -> list[float]:
        values = self.items(key)
        if len(values) != count or not all(_within(v, MIN_NUMBER, MAX_NUMBER) for v in values):
            self.refuse(key, f"a list of {count} positive numbers")
        return [float(value) for value in values]

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key, default)
        return bool(value) if value in (0, 1) else self.refuse(key, "true or false")

    def text(self, key: str, default: str | None = None) -> str:
        value = self.get(key, default)
        return value if isinstance(value, str) else self.refuse(key, "a string")

    def items(self, key: str) -> list[Any]:
        value = self.get(key)
        return value if isinstance(value, list) else self.refuse(key, "a list")

    def section(self, key: str) -> ConfigFields:
        """An inner object, which is empty if it is missing."""
        value = self.get(key, {})
        if not isinstance(value, dict):
            self.refuse(key, "an object, in braces")
        return ConfigFields(value, self.file, f"{self.prefix}{key}.")

    def sections(self, key: str) -> list[ConfigFields]:
        values = self.items(key)
        if not all(isinstance(value, dict) for value in values):
            self.refuse(key, "a list of objects")
        return [
            ConfigFields(v, self.file, f"{self.prefix}{key}[{i}].") for i, v in enumerate(values)
        ]

    def with_defaults(self, defaults: Mapping[str, Any]) -> ConfigFields:
        """Unlike a reader's own default, these leave a null as it is."""
        return ConfigFields({**defaults, **self.values}, self.file, self.prefix)


def _within(value: object, least: float, most: float) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and least <= value <= most
