"""`/v1/responses`. The draft and the critique are a reasoning item's summary."""

import json
import time
import uuid
from typing import Any

import orjson

from rrs_program.api.choice import ClientCall
from rrs_program.api.failures import Failure
from rrs_program.api.reply import Modules, Reply
from rrs_program.api.request import parsed
from rrs_program.api.responses_request import Item, ResponsesRequest
from rrs_program.engines.base import FILTERED

_INCOMPLETE = {"length": "max_output_tokens", FILTERED: "content_filter"}
_ECHOED = {"model", "instructions", "temperature", "top_p", "max_output_tokens", "metadata"}


class _Reasoning:
    """A kind of item that holds a text, and the names of its events."""

    kind, prefix, parts, place = "reasoning", "rs", "summary", "summary_index"
    part_events, text_events = "reasoning_summary_part", "reasoning_summary_text"

    def __init__(self) -> None:
        self.id = _new_id(self.prefix)
        self.pieces: list[str] = []

    def part(self) -> Item:
        return {"type": "summary_text", "text": "".join(self.pieces)}

    def item(self, status: str) -> Item:
        return {"id": self.id, "type": self.kind, "status": status, self.parts: [self.part()]}


class _Message(_Reasoning):
    kind, prefix, parts, place = "message", "msg", "content", "content_index"
    part_events, text_events = "content_part", "output_text"

    def part(self) -> Item:
        return super().part() | {"type": "output_text", "annotations": [], "logprobs": []}

    def item(self, status: str) -> Item:
        return super().item(status) | {"role": "assistant"}


_ITEMS = {"reasoning_content": _Reasoning, "content": _Message}


class Response(Reply):
    def __init__(self, body: bytes, modules: Modules):
        asked = parsed(ResponsesRequest, body)
        super().__init__(asked.as_chat(), modules)
        (self._choice,) = self.choices
        self._head = asked.model_dump(include=_ECHOED) | {
            "id": _new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "tools": _echo(asked.tools or []),
            "tool_choice": asked.tool_choice or "auto",
            "parallel_tool_calls": asked.parallel_tool_calls is not False,
            "text": {"format": _echo((asked.text and asked.text.format) or {"type": "text"})},
            "store": False,
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }
        self._output: list[Item] = []
        """The items that are done."""
        self._open: _Reasoning | None = None
        self._events = 0

    def whole(self) -> dict[str, Any]:
        for kind, text in (("reasoning_content", self._choice.reasoning), ("content", self._choice.content)):
            if text:
                self._send_delta(0, kind, text)
        return self._finish()

    def _send_delta(self, index: int, kind: str, text: str) -> None:
        if type(self._open) is not _ITEMS[kind]:
            self._close("completed")
            self._open = _ITEMS[kind]()
            self._send_of_item("output_item.added", item=self._open.item("in_progress") | {self._open.parts: []})
            self._send_of_part(f"{self._open.part_events}.added", part=self._open.part())
        assert self._open
        self._open.pieces.append(text)
        self._send_of_part(f"{self._open.text_events}.delta", delta=text, logprobs=[])

    def _send_ending(self) -> None:
        response = self._finish()
        self._send(response["status"], response=response)

    def _send_failure(self, failure: Failure) -> None:
        code = "rate_limit_exceeded" if failure.status == 429 else "server_error"
        error = {"code": code, "message": str(failure)}
        self._send("failed", response=self._head | {"status": "failed", "output": self._output, "error": error})

    def _finish(self) -> dict[str, Any]:
        choice = self._choice
        reason = _INCOMPLETE.get(choice.finish_reason)
        status = "incomplete" if reason else "completed"
        self._close(status)
        for call in choice.calls:
            self._send_call(call)
        usage = self.usage
        return self._head | {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": self._output,
            "reflection": choice.record,
            "usage": {
                "input_tokens": usage.prompt,
                "output_tokens": usage.completion,
                "total_tokens": usage.prompt + usage.completion,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            },
        }

    def _close(self, status: str) -> None:
        if self._open is None:
            return
        part = self._open.part()
        self._send_of_part(f"{self._open.text_events}.done", text=part["text"], logprobs=[])
        self._send_of_part(f"{self._open.part_events}.done", part=part)
        self._done(self._open.item(status))
        self._open = None

    def _send_call(self, call: ClientCall) -> None:
        item = {"id": _new_id("fc"), "type": "function_call", "call_id": call.id, "name": call.name}
        self._send_of_item("output_item.added", item=item | {"arguments": "", "status": "in_progress"})
        self._send_of_item("function_call_arguments.delta", item_id=item["id"], delta=call.arguments)
        self._send_of_item("function_call_arguments.done", item_id=item["id"], name=call.name, arguments=call.arguments)
        self._done(item | {"arguments": call.arguments, "status": "completed"})

    def _done(self, item: Item) -> None:
        self._send_of_item("output_item.done", item=item)
        self._output.append(item)

    def _send_of_part(self, event: str, **fields: Any) -> None:
        assert self._open
        self._send_of_item(event, item_id=self._open.id, **{self._open.place: 0}, **fields)

    def _send_of_item(self, event: str, **fields: Any) -> None:
        self._send(event, output_index=len(self._output), **fields)

    def _send(self, event: str, **fields: Any) -> None:
        if not self.request.stream:
            return
        if not self._events:
            for opening in ("created", "in_progress"):
                self._put(opening, {"response": self._head | {"status": "in_progress", "output": []}})
        self._put(event, fields)

    def _put(self, event: str, fields: dict[str, Any]) -> None:
        data = orjson.dumps({"type": f"response.{event}", "sequence_number": self._events} | fields)
        self._waiting.append(b"event: response.%s\ndata: %s\n\n" % (event.encode(), data))
        self._events += 1


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _echo(given: Any) -> orjson.Fragment:
    """A schema's bounds may be beyond the 64 bits that orjson writes."""
    return orjson.Fragment(json.dumps(given))
