"""A chat request's messages, tools and switches, as the model's template is to be given them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wgfuse.api.fields import RequestFields
from wgfuse.api.unsupported import OLD_FUNCTIONS, ONLY_TEXT

if TYPE_CHECKING:
    from wgfuse.llm import Model

MAX_MESSAGES = 10_000
MAX_PARTS = 10_000  # Of one message's content, or its tool calls.
MAX_TOOLS = 1024

Json = dict[str, Any]

_ROLES = {"developer": "system"} | {it: it for it in ("system", "user", "assistant", "tool")}
_UNSUPPORTED_IN_MESSAGE: dict[str, tuple[str, Sequence[object]]] = {
    "function_call": (OLD_FUNCTIONS, []),
    "audio": (ONLY_TEXT, []),
    "images": (ONLY_TEXT, []),
}
_PASSED_ON = "name", "tool_call_id", "reasoning_content"


@dataclass(frozen=True)
class Conversation:
    messages: list[Json]
    variables: Json  # For the template.
    continues: bool  # Whether the reply goes on with the last message.
    tools: list[str]  # The names of those that the model may call.


def parse_conversation(body: RequestFields, model: Model) -> Conversation:
    given = body.children("messages", 1, MAX_MESSAGES)
    messages = list(map(_message, given))
    variables = body.child("chat_template_kwargs").values | _thinking(body, model)
    if tools := _tools(body):
        variables["tools"] = tools
    uses_tools = any(each["role"] == "tool" or "tool_calls" in each for each in messages)
    if uses_tools and not model.tokenizer.template_mentions("tool_calls", bool(tools)):
        messages = _with_tools_as_text(messages)
    continues = body.flag("continue_final_message") or given[-1].flag("prefix")
    if body.get("add_generation_prompt") is not None:
        variables["add_generation_prompt"] = body.flag("add_generation_prompt")
    names = [tool["function"]["name"] for tool in tools]
    return Conversation(messages, variables, continues, names)


def _message(message: RequestFields) -> Json:
    role, content = message.get("role"), message.get("content")
    if role == "function":
        raise message.unsupported("role", f"it is function, and {OLD_FUNCTIONS}")
    if not isinstance(role, str) or role not in _ROLES:
        raise message.wrong("role", "system, developer, user, assistant or tool")
    message.refuse(_UNSUPPORTED_IN_MESSAGE)
    if isinstance(content, list):
        content = "\n".join(map(_text, message.children("content", 0, MAX_PARTS)))
    elif content is None and (role == "assistant" or "content" in message.values):
        content = message.text("refusal", "")
    elif not isinstance(content, str):
        raise message.wrong("content", "a string or a list of text parts")
    plain: Json = {"role": _ROLES[role], "content": content}
    plain |= {name: text for name in _PASSED_ON if (text := message.text(name, ""))}
    if message.get("tool_calls"):
        plain["tool_calls"] = list(map(_call, message.children("tool_calls", 1, MAX_PARTS)))
    return plain


def _text(part: RequestFields) -> str:
    if part.get("type") not in ("text", "refusal"):
        raise part.wrong("type", '"text", as this server reads no images, audio or files')
    return part.text(part.get("type"))


def _call(call: RequestFields) -> Json:
    """Templates expect the arguments as an object, where OpenAI's API has them as its JSON."""
    function = call.child("function")
    name, arguments = function.text("name"), function.get("arguments") or {}
    if isinstance(arguments, str):
        with suppress(ValueError, RecursionError):  # A model may have written them badly.
            arguments = json.loads(arguments)
    named = {"name": name, "arguments": arguments}
    return {"id": call.text("id", ""), "type": "function", "function": named}


def _with_tools_as_text(messages: list[Json]) -> list[Json]:
    """For a template that knows nothing of tools, and would drop their calls and results."""
    plain: list[Json] = []
    for at, message in enumerate(messages):
        calls = [
            json.dumps(it["function"], ensure_ascii=False) for it in message.get("tool_calls", ())
        ]
        text = "\n".join(filter(None, [message["content"], *calls]))
        if message["role"] != "tool":
            plain.append({**message, "content": text, "tool_calls": None})
        elif at and messages[at - 1]["role"] == "tool":
            # Some templates need the roles to alternate.
            plain[-1]["content"] += f"\nThe tool returned: {text}"
        else:
            plain.append({"role": "user", "content": f"The tool returned: {text}"})
    return plain


def _tools(body: RequestFields) -> list[Json]:
    """Those that the model is shown. It is shown none if it may call none."""
    choice, given = body.get("tool_choice") or "auto", body.get("tools")
    if choice not in ("auto", "none"):
        reason = 'this server cannot make a model call a tool. Give "auto" or "none"'
        raise body.unsupported("tool_choice", reason)
    if choice == "none" or given in (None, False, [], {}, "", "none"):
        return []
    tools = body.children("tools", 1, MAX_TOOLS)
    for tool in tools:
        if tool.get("type") not in (None, "function"):
            raise tool.unsupported("type", "this server takes only functions as tools")
        tool.child("function").text("name")
    return [tool.values for tool in tools]


def _thinking(body: RequestFields, model: Model) -> Json:
    """Each server has its own name for the switch. Only the model's template can obey it."""
    nested = body.child("reasoning")
    wishes = [(body, "reasoning_effort"), (body, "think"), (body, "enable_thinking")]
    wishes += [(nested, "effort"), (nested, "enabled")]
    given = [(fields, name) for fields, name in wishes if fields.get(name) is not None]
    if rest := [name for name in nested.unread() if nested.get(name)]:
        raise nested.unsupported(rest[0], "this server can only turn reasoning on or off")
    if not given:
        return {}
    fields, name = given[0]
    if not isinstance(wish := fields.get(name), str | bool):
        raise fields.wrong(name, 'true, false, or an effort such as "low" or "none"')
    mentions, thinks = model.tokenizer.template_mentions, wish not in (False, "none")
    if not mentions("enable_thinking") and not mentions("reasoning_effort"):
        if thinks != mentions("<think>"):
            raise fields.unsupported(name, "this model's template has no switch for reasoning")
        return {}
    return {"enable_thinking": thinks} | (
        {"reasoning_effort": wish} if isinstance(wish, str) else {}
    )
