"""A request's body: bytes of a bounded size, then JSON that is safe to hand on."""

import json
import math
import re
from typing import Any

from starlette.requests import ClientDisconnect, Request

from wgfuse.api.errors import ApiError
from wgfuse.web.asgi import BodyTooLarge, read_body

MAX_BYTES = 8 << 20
MAX_DEPTH = 64
_MANY = 100  # A longer list is likely to be of token ids, which need no check one by one.
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"The body is nested more than {MAX_DEPTH} deep."


async def read(request: Request) -> bytes:
    try:
        return await read_body(request, MAX_BYTES)
    except BodyTooLarge:
        message = f"The body is larger than {MAX_BYTES >> 20} MiB. Send less text."
        raise ApiError(message, status=413, code="request_too_large") from None
    except ClientDisconnect:
        raise ApiError("The connection closed before the end of the body.") from None


def parse(data: bytes) -> dict[str, Any]:
    """Reads JSON whatever the content type says, since `curl -d` calls everything a form."""
    try:
        value = json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise ApiError("The body is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        raise ApiError(f"The body is not valid JSON. {error}.") from None
    except ValueError:
        raise ApiError("The body holds a number with too many digits.") from None
    except RecursionError:
        raise ApiError(_TOO_DEEP) from None
    if not isinstance(value, dict):
        raise ApiError("The body must be a JSON object.")
    for name, field in value.items():
        _check(field, name, 2)
    return value


def _check(value: object, name: str, depth: int) -> None:
    """Python's parser lets through values that a tokeniser or a sampler would choke on."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ApiError(f"`{name}` holds a number that is not finite.", name)
    if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
        raise ApiError(f"`{name}` holds half of a surrogate pair, which is not text.", name)
    if isinstance(value, list | dict):
        if depth > MAX_DEPTH:
            raise ApiError(_TOO_DEEP, name)
        items = [*value, *value.values()] if isinstance(value, dict) else value
        if len(items) < _MANY or set(map(type, items)) != {int}:
            for item in items:
                _check(item, name, depth + 1)
