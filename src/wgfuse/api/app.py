"""The routes."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from wgfuse.api import body
from wgfuse.api.answer import Answer
from wgfuse.api.errors import ApiError, json_response, refusal
from wgfuse.api.fields import RequestFields, fields_of
from wgfuse.api.forms import ChatForm, CompletionForm, Form
from wgfuse.api.guard import AccessControl, check_key
from wgfuse.api.line import RequestQueue
from wgfuse.api.orders import Order, chat_order, completion_order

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
    """An ASGI application that serves `model` as OpenAI's API does.

    `queue` is how many requests may wait behind the one that is running. With no key, a request
    over loopback must call the server `localhost`, an IP address, or one of `hosts` ("*" for any).
    `ignore` names fields of a request to pass over, where they would be refused.
    """
    check_key(api_key)
    if not isinstance(queue, int) or queue < 0:
        raise ValueError(f"queue must be a whole number from 0 up, not {queue!r}.")
    # With no schema there are no pages of documentation, which would load scripts from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(
        AccessControl, key=api_key, hosts=[hosts] if isinstance(hosts, str) else hosts
    )
    app.exception_handler(ApiError)(_refuse)
    app.exception_handler(HTTPException)(_no_route)
    app.state.line = line = RequestQueue(queue)
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    card = {"id": model.name, "object": "model", "created": int(time.time()), "owned_by": "wgfuse"}
    card["context_length"] = model.context

    async def answer(
        request: Request,
        order: Callable[[Model, RequestFields], Order],
        prompt_field: str,
        form: Form,
    ) -> Response:
        data = await body.read(request)

        def prepare() -> Order:
            try:
                return order(model, fields_of(body.parse(data), ignored))
            except Exception as error:
                raise refusal(error, prompt_field) from None

        return Answer(line, prepare, form)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await answer(request, chat_order, "messages", ChatForm(model.name))

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        return await answer(request, completion_order, "prompt", CompletionForm(model.name))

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
