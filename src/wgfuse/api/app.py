"""The routes, and `create_app`, which joins them with the queue and the access control."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from wgfuse.api import body
from wgfuse.api.access import AccessControl, check_key
from wgfuse.api.errors import ApiError, json_response, request_error
from wgfuse.api.fields import RequestFields, fields_of
from wgfuse.api.parameters import ParsedRequest, parse_chat, parse_completion
from wgfuse.api.request_queue import RequestQueue
from wgfuse.api.response import CompletionResponse
from wgfuse.api.serialisers import ChatSerialiser, CompletionSerialiser, Serialiser
from wgfuse.core import checks

if TYPE_CHECKING:
    from wgfuse.llm import Model


def create_app(
    model: Model,
    api_key: str | None = None,
    queue: int = 64,
    *,
    hosts: Collection[str] = (),
    ignore: Collection[str] = (),
) -> FastAPI:
    """Makes a web application that serves a language model through OpenAI's HTTP API.

    The routes are `GET /v1/models`, `POST /v1/chat/completions` and `POST /v1/completions`, with
    streaming and tool calls. Requests generate one at a time, in order of arrival. Run the
    application in an ASGI server such as Uvicorn, with one worker, as each worker would have its
    own model and queue. The command `wgfuse api` does all of this for you.

    Args:
        model: A loaded [`Model`][wgfuse.llm.Model]. It answers whatever model a request names.
        api_key: The key that clients must send, as `Authorization: Bearer KEY`. With `None`, no
            key is needed, but requests from other sites' web pages are refused.
        queue: How many requests may wait behind the one that is running. Any more get status 429.
        hosts: With no key, a request to a loopback address must call the server `localhost`, an IP
            address, or one of these names. `"*"` allows any name. Name your proxy's host here.
        ignore: Fields of a request to pass over. Otherwise a field that could change the reply,
            and that the server does not support, gets status 400.

    Returns:
        A FastAPI application, which you can also mount in another, or give middleware.

    Raises:
        TypeError: If `queue` is not an integer.
        ValueError: If `queue` is negative, or if the key is empty or could not be sent in a header.
    """
    check_key(api_key)
    queue = checks.integer("queue", queue, least=0)
    # With no schema there are no pages of documentation, which would load scripts from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(
        AccessControl, key=api_key, hosts=[hosts] if isinstance(hosts, str) else hosts
    )
    app.exception_handler(ApiError)(_refuse)
    app.exception_handler(HTTPException)(_no_route)
    app.state.requests = requests = RequestQueue(queue)
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    card = {"id": model.name, "object": "model", "created": int(time.time()), "owned_by": "wgfuse"}
    card["context_length"] = model.context

    async def enqueue(
        request: Request,
        parse: Callable[[Model, RequestFields], ParsedRequest],
        prompt_field: str,
        serialiser: Serialiser,
    ) -> Response:
        data = await body.read(request)

        def prepare() -> ParsedRequest:
            try:
                return parse(model, fields_of(body.parse(data), ignored))
            except Exception as error:
                raise request_error(error, prompt_field) from None

        return CompletionResponse(requests, prepare, serialiser)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await enqueue(request, parse_chat, "messages", ChatSerialiser(model.name))

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        return await enqueue(request, parse_completion, "prompt", CompletionSerialiser(model.name))

    @app.get("/v1/models")
    async def list_models() -> Response:
        return json_response({"object": "list", "data": [card]})

    @app.get("/v1/models/{name:path}")
    async def show_model(name: str) -> Response:
        if name != model.name:
            message = f"There is no model {name!r} here. This server has {model.name!r}."
            raise ApiError(message, "model", status=404, code="model_not_found")
        return json_response(card)

    return app


async def _refuse(request: Request, error: ApiError) -> Response:
    return error.response()


async def _no_route(request: Request, error: HTTPException) -> Response:
    return ApiError(
        f"There is no {request.method} {request.scope['path']} here. This server has "
        "GET /v1/models, POST /v1/chat/completions and POST /v1/completions.",
        status=error.status_code,
        code="method_not_allowed" if error.status_code == 405 else "unknown_url",
        headers=error.headers,
    ).response()
