"""Tool calls as text. The spelling is the one that most open models are trained on."""

import json
import re
from collections.abc import Collection
from typing import Any, NamedTuple

from rrs_program.api.json_text import end_of_value, loaded
from rrs_program.engines.templates.template import as_control
from rrs_program.markup import unquoted
from rrs_program.transcript import BREAK, begun_length

OPENING, CLOSING = "<tool_call>", "</tool_call>"
_MOST_CALLS = 128
_TAG = re.compile(OPENING)
_START = r"""\{|\[\s*+\{|<function="""
_OPENED = re.compile(rf"{OPENING}\s*+(?:```\w*+\s*+)?(?={_START})")
_BETWEEN = re.compile(rf"(?:[\s,;]|```\w*+|<?/?tool_call>)*+(?={_START})")
"""A token that ends one tag may take the next one's bracket with it."""
_NAME = re.compile(r"""(?:["']name["']\s*+:\s*+["']|<function=)([\w.-]++)""")
_FENCES = ("```json", "```xml", "```\n")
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
    """The words before the first call, and the calls. From its next words on, a model makes up what came of them."""
    reply = reply.replace(BREAK, "").strip()
    bare = reply
    if reply.startswith(_FENCES) and reply.endswith("```"):
        bare = reply.partition("\n")[2].removesuffix("```").strip()
    if bare.startswith(("{", "[")) and (untagged := _untagged(bare, names)):
        return "", untagged
    text = bare if bare.startswith(OPENING) and "```" not in bare else reply
    first = next(unquoted(_OPENED, text), None)
    if first is None:
        return reply, []
    calls, _ = _calls_from(text, first.end())
    named = [call for call in calls if call.name]  # A small model closes a call with the opening tag, and rambles on.
    return text[: first.start()].rstrip(), named or calls[:1]


def surely_words(reply: str) -> str:
    """The beginning of a growing reply that cannot turn out to be a call."""
    start = reply.lstrip()
    if start.startswith(("{", "[", *_FENCES)) or any(fence.startswith(start) for fence in _FENCES):
        return ""
    first = next(unquoted(_TAG, reply), None)
    if first:
        return reply[: first.start()]
    return reply[: len(reply) - begun_length(reply, [OPENING])]


def _calls_from(text: str, at: int) -> tuple[list[ToolCall], int]:
    """Those that follow each other, and where they end. Their strings may hold a closing tag."""
    calls: list[ToolCall] = []
    while len(calls) < _MOST_CALLS and (between := _BETWEEN.match(text, at)):
        start = between.end()
        at = end_of_value(text, start)
        try:
            calls += map(_call, _items(loaded(text[start:at])))
        except ValueError:
            body = text[start:].partition(CLOSING)[0].partition(OPENING)[0]
            name = _NAME.search(body)
            calls.append(ToolCall(name[1] if name else "", None))
            at = start + len(body)
    return calls[:_MOST_CALLS], at


def _untagged(reply: str, names: Collection[str]) -> list[ToolCall]:
    """Llama writes its calls as the whole reply."""
    calls, end = _calls_from(reply, 0)
    has_arguments = any(f'"{key}"' in reply for key in _ARGUMENTS)
    is_all_calls = end == len(reply) and all(call.name in names for call in calls)
    return calls if has_arguments and is_all_calls else []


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
    if isinstance(arguments, list) and len(arguments) == 1:
        arguments = arguments[0]
    if arguments is None or arguments == []:
        arguments = {}
    return ToolCall(item["name"], arguments if isinstance(arguments, dict) else None)
