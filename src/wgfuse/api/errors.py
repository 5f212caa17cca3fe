"""Errors as OpenAI's clients expect them: a status, and an object that names the cause."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi import Response

from wgfuse.core.errors import ContextError, ModelError, WgfuseError

log = logging.getLogger("wgfuse.api")


def encode(data: object) -> bytes:
    """In ASCII, because some readers of a stream break lines at U+2028 and its kin."""
    return json.dumps(data, separators=(",", ":")).encode()


def json_response(
    data: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(encode(data), status, headers, media_type="application/json")


class ApiError(Exception):
    """Why a request gets no answer. `param` is the field at fault, if there is one."""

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


def refusal(error: Exception, prompt_field: str) -> ApiError:
    """For what the model raises before it runs, which is the request's doing as a rule."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, ContextError):
        return ApiError(str(error), prompt_field, code="context_length_exceeded")
    if isinstance(error, TypeError | ValueError | ModelError):
        return ApiError(str(error))
    return failure(error)


def failure(error: Exception) -> ApiError:
    """For what the model raises as it runs, which whoever runs the server should hear of too."""
    explained = isinstance(error, WgfuseError | ArithmeticError)
    message = f"The model failed: {error if explained else repr(error)}"
    log.error("%s", message, exc_info=None if explained else error)
    return ApiError(message, status=500)
