"""A request of OpenAI's Responses API, and the chat request that says the same."""

from typing import Any

from pydantic import Field

from rrs_program.api.failures import Failure
from rrs_program.api.messages import Part
from rrs_program.api.request import ChatRequest, parsed

_STORED = ("previous_response_id", "conversation", "prompt", "background")
_AS_IN_CHAT = {"model", "temperature", "top_p", "stream", "parallel_tool_calls"}
Item = dict[str, Any]


class Text(Part):
    format: Item | None = None


class ResponsesRequest(Part):
    model: str
    input: str | list[Item] = Field(default=[])
    instructions: str | None = None
    tools: list[Item] | None = None
    tool_choice: str | Item | None = None
    parallel_tool_calls: bool | None = None
    text: Text | None = None
    max_output_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = None
    top_p: float | None = None
    stream: bool | None = None
    metadata: dict[str, str] | None = None
    top_logprobs: Any = None
    previous_response_id: Any = None
    conversation: Any = None
    prompt: Any = None
    background: Any = None

    def as_chat(self) -> ChatRequest:
        for name in _STORED:
            if getattr(self, name):
                raise _stores_nothing(name, name)
        if not self.input and not self.instructions:
            raise Failure(400, "The request has no input.", param="input")
        form = self.text.format if self.text else None
        fields = {
            "messages": self._messages(),
            "tools": [_nested(tool) for tool in self.tools or ()],
            "tool_choice": _tool_choice(self.tool_choice),
            "response_format": form and {"type": form.get("type"), "json_schema": form},
            "max_tokens": self.max_output_tokens,
            "logprobs": self.top_logprobs,
        }
        return parsed(ChatRequest, self.model_dump(include=_AS_IN_CHAT) | fields)

    def _messages(self) -> list[Item]:
        messages: list[Item] = [{"role": "system", "content": self.instructions}]
        items = [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        for item in items:
            kind = item.get("type") or ("message" if "role" in item else "item_reference")
            if kind == "message":
                messages.append({"role": item.get("role"), "content": item.get("content")})
            elif kind == "function_call":
                if messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant"})
                messages[-1].setdefault("tool_calls", []).append({"id": item.get("call_id"), "function": item})
            elif kind == "function_call_output":
                messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": item.get("output")})
            elif kind == "item_reference":
                raise _stores_nothing(kind, "input")
            elif kind != "reasoning":
                raise Failure(400, f"RRS takes no input of the type {str(kind)[:40]}.", param="input")
        return messages


def _nested(tool: Any) -> Any:
    """As a chat request has it."""
    return {"type": tool.get("type"), "function": tool} if isinstance(tool, dict) else tool


def _tool_choice(choice: str | Item | None) -> Any:
    if not isinstance(choice, dict):
        return choice
    if choice.get("type") == "allowed_tools" and isinstance(choice.get("tools"), list):
        return {"allowed_tools": choice | {"tools": [_nested(tool) for tool in choice["tools"]]}}
    return _nested(choice)


def _stores_nothing(name: str, param: str) -> Failure:
    message = f"RRS stores nothing, so it does not take {name}: send the whole conversation as input."
    return Failure(400, message, "unsupported_parameter", param)
