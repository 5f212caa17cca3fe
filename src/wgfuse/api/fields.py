"""Typed fields of a JSON object, with errors that name the field."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from wgfuse.api.errors import ApiError


class RequestFields:
    """Null is the same as absent. `path` leads here from the body, as in `messages[2]`."""

    def __init__(self, values: object, path: str = "") -> None:
        if not isinstance(values, dict):
            raise ApiError(f"`{path}` must be an object.", path)
        self.values: dict[str, Any] = values
        self._path = path
        self._read: set[str] = set()

    def get(self, name: str) -> Any:
        self._read.add(name)
        return self.values.get(name)

    def unread(self) -> list[str]:
        return [name for name in self.values if name not in self._read]

    def first(self, *names: str) -> str:
        """Of several names for one field, the first that is given."""
        given = [name for name in names if self.get(name) is not None]
        return given[0] if given else names[0]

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
        """Raises if one of these fields turns a feature on.

        `table` has, for each field, why it is unsupported and which values leave the feature off.
        """
        for name, (reason, neutral) in table.items():
            value = self.get(name)
            off = value is False and not any(each is True for each in neutral)
            if not off and value not in (None, [], {}, "", "none", *neutral):
                raise self.unsupported(name, f"{reason}. Leave it out")

    def flag(self, name: str) -> bool:
        if not isinstance(self.get(name), bool | None):
            raise self.wrong(name, "true or false")
        return bool(self.get(name))

    def text(self, name: str, default: str | None = None) -> str:
        value = default if self.get(name) is None else self.get(name)
        if not isinstance(value, str):
            raise self.wrong(name, "a string")
        return value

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

    def child(self, name: str) -> RequestFields:
        return RequestFields({} if self.get(name) is None else self.get(name), self.path(name))

    def children(self, name: str, least: int, most: int) -> list[RequestFields]:
        if not isinstance(self.get(name), list) or not least <= len(self.get(name)) <= most:
            raise self.wrong(name, f"a list of {least} to {most} objects")
        return [
            RequestFields(item, f"{self.path(name)}[{i}]") for i, item in enumerate(self.get(name))
        ]


def fields_of(body: dict[str, Any], ignored: Collection[str]) -> RequestFields:
    """Ollama's clients put their settings in `options`, and those count as fields of the body."""
    options = RequestFields(body).child("options").values
    pairs = [*options.items(), *(it for it in body.items() if it[0] != "options")]
    return RequestFields({name: it for name, it in pairs if it is not None and name not in ignored})
