"""`/v1/chat/completions`."""

import time
import uuid
from typing import Any

import orjson

from rrs_program.api.choice import Choice
from rrs_program.api.failures import Failure
from rrs_program.api.reply import Modules, Reply
from rrs_program.api.request import ChatRequest, parsed


class Completion(Reply):
    def __init__(self, body: bytes, modules: Modules):
        super().__init__(parsed(ChatRequest, body), modules)
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": self.request.model}
        self._begun: set[int] = set()

    def whole(self) -> dict[str, Any]:
        choices = [_ending(choice) | {"message": _message(choice)} for choice in self.choices]
        return self._head | {"object": "chat.completion", "choices": choices, "usage": self._usage()}

    def _usage(self) -> dict[str, Any]:
        usage = self.usage
        return {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.completion,
            "total_tokens": usage.prompt + usage.completion,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        }

    def _send_delta(self, index: int, kind: str, text: str) -> None:
        self._send_choice(index, {kind: text})

    def _send_ending(self) -> None:
        for choice in self.choices:
            for number, call in enumerate(_tool_calls(choice)):
                self._send_choice(choice.index, {"tool_calls": [{"index": number} | call]})
            self._send_choice(choice.index, {}, _ending(choice))
        if self.request.stream_options and self.request.stream_options.include_usage:
            self._send_chunk([], usage=self._usage())
        self._waiting.append(b"data: [DONE]\n\n")

    def _send_failure(self, failure: Failure) -> None:
        self._send(failure.body)

    def _send_choice(self, index: int, delta: dict[str, Any], ending: dict[str, Any] | None = None) -> None:
        if index not in self._begun:
            self._begun.add(index)
            delta = {"role": "assistant", "content": ""} | delta
        self._send_chunk([{"index": index, "delta": delta, "finish_reason": None} | (ending or {})])

    def _send_chunk(self, choices: list[dict[str, Any]], **more: Any) -> None:
        self._send(self._head | {"object": "chat.completion.chunk", "choices": choices} | more)

    def _send(self, data: dict[str, Any]) -> None:
        self._waiting.append(b"data: " + orjson.dumps(data) + b"\n\n")


def _message(choice: Choice) -> dict[str, Any]:
    message = {"role": "assistant", "content": choice.content, "reasoning_content": choice.reasoning}
    if choice.calls:
        return message | {"content": choice.content or None, "tool_calls": _tool_calls(choice)}
    return message


def _tool_calls(choice: Choice) -> list[dict[str, Any]]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in choice.calls
    ]


def _ending(choice: Choice) -> dict[str, Any]:
    return {"index": choice.index, "finish_reason": choice.finish_reason, "logprobs": None, "reflection": choice.record}
