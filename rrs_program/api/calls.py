"""Tool calls as text. The spelling is the one that most open models are trained on."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from rrs_program.api.json_text import end_of_value, loaded
from rrs_program.engines.templates.template import as_control
from rrs_program.markup import unquoted
from rrs_program.transcript import BREAK

OPENING, CLOSING = "<tool_call>", "</tool_call>"
_MOST_CALLS = 128
_MARKS = re.compile(r"<tool_call>|<tool_response>")
_SPACE = re.compile(r"\s*+(?:```\w*+\s*+)?")
_NAME = re.compile(r"""(?:["']name["']\s*+:\s*+["']|<function=|^\s*+)([\w.-]++)""")
_FENCED = re.compile(r"(?s)```\w*+\s*+(.*)```")
_ARGUMENTS = ("arguments", "parameters", "args")


class ToolCall(NamedTuple):
    name: str
    arguments: Any
    """None if they could not be read."""

    def __str__(self) -> str:
        return f"{OPENING}\n{self._json}\n{CLOSING}"

    @property
    def in_prompt(self) -> str:
        return f"{as_control(OPENING)}\n{self._json}\n{as_control(CLOSING)}"

    @property
    def _json(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)


def spelt_result(text: str) -> str:
    """No result can end itself, and go on as another."""
    text = re.sub(r"<(?=/?tool_(?:call|response)>)", "&lt;", text)
    return f"{as_control('<tool_response>')}\n{text}\n{as_control('</tool_response>')}"


def read_calls(reply: str, names: Collection[str]) -> tuple[str, list[ToolCall]]:
    """The words before the first call, and the calls. What a model says after them, it has made up."""
    reply = reply.replace(BREAK, "").strip()
    first = next((mark for mark in unquoted(_MARKS, reply) if mark[0] == OPENING), None)
    if first is None:
        untagged = _untagged(reply, names)
        return ("", untagged) if untagged else (reply, [])
    calls: list[ToolCall] = []
    mark: re.Match[str] | None = first
    while mark and mark[0] == OPENING and len(calls) < _MOST_CALLS:
        found, end = _tagged(reply, mark.end())
        calls += found
        mark = _MARKS.search(reply, end)
    named = [call for call in calls if call.name]  # A small model closes a call with the opening tag, and rambles on.
    return reply[: first.start()].rstrip(), (named or calls[:1])[:_MOST_CALLS]


def surely_words(reply: str) -> str:
    """The beginning of a growing reply that cannot turn out to be a call."""
    start = reply.lstrip()
    if start.startswith(("{", "[", "```json", "```\n")) or "```json".startswith(start):
        return ""
    first = next((mark for mark in unquoted(_MARKS, reply) if mark[0] == OPENING), None)
    if first:
        return reply[: first.start()]
    begun = max((size for size in range(len(OPENING)) if reply.endswith(OPENING[:size])), default=0)
    return reply[: len(reply) - begun]


def _tagged(reply: str, start: int) -> tuple[list[ToolCall], int]:
    """The calls after an opening tag, and where they end. Their strings may hold a closing tag."""
    space = _SPACE.match(reply, start)
    start = space.end() if space else start
    end = end_of_value(reply, start)
    try:
        value = loaded(reply[start:end])
    except ValueError:
        body = reply[start:].partition(CLOSING)[0].partition(OPENING)[0]
        name = _NAME.search(body)
        return [ToolCall(name[1] if name else "", None)], start + len(body)
    return [_call(item) for item in _items(value)], end


def _untagged(reply: str, names: Collection[str]) -> list[ToolCall]:
    """Llama writes a call as its whole reply."""
    fenced = _FENCED.fullmatch(reply)
    try:
        items = _items(loaded(fenced[1] if fenced else reply))
    except ValueError:
        return []
    calls = [_call(item) for item in items if isinstance(item, dict) and not item.keys().isdisjoint(_ARGUMENTS)]
    is_all_calls = len(calls) == len(items) and all(call.name in names for call in calls)
    return calls[:_MOST_CALLS] if is_all_calls else []


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) and value else [value]


def _call(item: Any) -> ToolCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict) or not isinstance(item.get("name"), str):
        return ToolCall("", None)
    beside_name = {key: value for key, value in item.items() if key != "name"}
    arguments = next((item[key] for key in _ARGUMENTS if key in item), beside_name)
    if isinstance(arguments, str):
        try:
            arguments = loaded(arguments or "{}")
        except ValueError:
            return ToolCall(item["name"], None)
    return ToolCall(item["name"], {} if arguments is None else arguments)
