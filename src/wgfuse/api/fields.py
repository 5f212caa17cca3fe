"""Typed fields of a JSON object, with errors that name the field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from wgfuse.api.errors import ApiError


class Fields:
    """Null is the same as absent. `path` leads here from the body, as in `messages[2]`."""

    def __init__(self, values: object, path: str = "") -> None:
        if not isinstance(values, dict):
            raise ApiError(f"`{path}` must be an object.", path)
        self.values: dict[str, Any] = values
        self._path = path

    def get(self, name: str) -> Any:
        return self.values.get(name)

    def path(self, name: str) -> str:
        return f"{self._path}.{name}" if self._path else name

    def wrong(self, name: str, wanted: str) -> ApiError:
        path = self.path(name)
        if self.get(name) is None:
            message = f"`{path}` is missing. It must be {wanted}."
            return ApiError(message, path, code="missing_required_parameter")
        return ApiError(f"`{path}` must be {wanted}.", path, code="invalid_value")

    def unsupported(self, name: str, reason: str) -> ApiError:
        path = self.path(name)
        return ApiError(f"`{path}` is not supported: {reason}.", path, code="unsupported_parameter")

    def refuse(self, table: Mapping[str, tuple[str, Sequence[object]]]) -> None:
        """`table` gives each field a reason, and its own values that ask for nothing."""
        for name, (reason, neutral) in table.items():
            value = self.get(name)
            if value is not False and value not in (None, [], {}, "", "none", *neutral):
                raise self.unsupported(name, f"{reason}. Leave it out")

    def flag(self, name: str) -> bool:
        if not isinstance(self.get(name), bool | None):
            raise self.wrong(name, "true or false")
        return bool(self.get(name))

    def number(self, name: str, low: float, high: float) -> float | None:
        if (value := self.get(name)) is None:
            return None
        if type(value) not in (int, float) or not low <= value <= high:
            raise self.wrong(name, f"a number from {low} to {high}")
        return float(value)

    def integer(self, name: str, low: int, high: int) -> int | None:
        """Takes 16.0 too, as some languages write every number so."""
        if (value := self.get(name)) is None:
            return None
        if type(value) not in (int, float) or not low <= value <= high or value % 1:
            raise self.wrong(name, f"a whole number from {low} to {high}")
        return int(value)

    def child(self, name: str) -> Fields:
        return Fields({} if self.get(name) is None else self.get(name), self.path(name))

    def children(self, name: str) -> list[Fields]:
        return [Fields(item, f"{self.path(name)}[{i}]") for i, item in enumerate(self.get(name))]
