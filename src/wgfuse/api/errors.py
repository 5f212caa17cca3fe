"""Errors as OpenAI's clients expect them: a status, and an object that names the cause."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from wgfuse.core.errors import ContextError, ModelError, WgfuseError

log = logging.getLogger("wgfuse.api")


def encode(data: object) -> bytes:
    """In ASCII, because some readers of a stream break lines at characters such as U+2028."""
    return json.dumps(data, separators=(",", ":")).encode()


def json_response(
    data: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(data), status, headers, media_type="application/json")


class ApiError(Exception):
    """Why a request failed. `param` is the field at fault, if there is one."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        status: int = 400,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.param, self.status, self.code, self.headers = param, status, code, headers

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def response(self) -> Response:
        return json_response(self.body(), self.status, self.headers)


def request_error(error: Exception, prompt_field: str) -> ApiError:
    """Converts an error from before generation starts, which the request has usually caused."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ContextError):
        return ApiError(str(error), prompt_field, code="context_length_exceeded")
    if isinstance(error, TypeError | ValueError | ModelError):
        return ApiError(str(error))
    return server_error(error)


def server_error(error: Exception) -> ApiError:
    """Converts an error from during generation, and logs it for the server's operator."""
    explained = isinstance(error, WgfuseError | ArithmeticError)
    message = f"The model failed: {error if explained else repr(error)}"
    log.error("%s", message, exc_info=None if explained else error)
    return ApiError(message, status=500)
