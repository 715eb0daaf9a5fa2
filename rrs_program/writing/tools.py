"""The tools that a critic may call: how they are offered, how a call is read, and the limits on a reply."""

import asyncio
import inspect
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dspy
from pydantic_core import to_json

from rrs_program import background
from rrs_program.answers.fences import fenced_blocks
from rrs_program.errors import InputError
from rrs_program.sandbox.interpreter import interpret
from rrs_program.transcript import excerpt

Tool = str | Callable[..., Any]
PYTHON, OUTPUT, END_OF_CALL = "python", "[OUTPUT]", "\n```\n"
SECONDS, LONGEST_REPLY = 30.0, 4000


class ToolCall(NamedTuple):
    is_python: bool
    text: str


class Toolbox:
    def __init__(self, tools: Tool | Sequence[Tool]):
        self.given = tuple(tools) if isinstance(tools, list | tuple) else (tools,)
        self._python = False
        self._tools: dict[str, dspy.Tool] = {}
        for tool in self.given:
            if isinstance(tool, str) and tool == PYTHON:
                self._python = True
                continue
            if not callable(tool):
                raise InputError(f'a tool must be a function, a dspy.Tool or "{PYTHON}", not {tool!r:.80}')
            made = tool if isinstance(tool, dspy.Tool) else dspy.Tool(tool)
            if self._tools.setdefault(made.name, made) is not made:
                raise InputError(f"two tools are named {made.name}: name one with dspy.Tool(function, name=...)")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Toolbox":
        return self  # A tool may hold a connection.

    @property
    def has_own(self) -> bool:
        """Whether there is more than the sandbox."""
        return bool(self._tools)

    @property
    def functions(self) -> dict[str, Any]:
        functions: dict[str, Any] = {name: tool.func for name, tool in self._tools.items()}
        if self._python:
            functions[PYTHON] = None
        return functions

    @property
    def offer(self) -> str:
        """For the critic's cue."""
        lines = []
        if self._python:
            lines.append("Do not calculate in your head: write a ```python block that prints what you need, and stop.")
        if self._tools:
            example = '```tool\n{"name": "...", "arguments": {...}}\n```'
            lines.append(f"Check the facts with a tool. To call one, write this block, and stop:\n{example}")
            lines += [
                f"- {name}, with the arguments {json.dumps(tool.args, ensure_ascii=False)}. {tool.desc or ''}".strip()
                for name, tool in self._tools.items()
            ]
        return "\n".join([*lines, f"The result will follow {OUTPUT}."])

    def call_in(self, reply: str) -> ToolCall | None:
        """The first. Whatever follows it was written without its result."""
        for block in fenced_blocks(reply):
            if block.language == PYTHON and self._python:
                return ToolCall(True, block.code)
            is_call = block.language == "tool" or (block.language == "json" and '"arguments"' in block.code)
            if is_call and self._tools:
                return ToolCall(False, block.code)
        return None

    async def answer(self, call: ToolCall) -> str:
        """A call that goes wrong is answered with the cause, so that the critic can try again."""
        if call.is_python:
            reply = (await background.in_thread(interpret, call.text)).text
        else:
            try:
                async with asyncio.timeout(SECONDS) as clock:
                    reply = await self._run(call.text)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                if clock.expired():
                    cause = f"it took over {SECONDS:g} s"
                reply = f"The call failed: {cause}"
        return excerpt(reply, LONGEST_REPLY).encode(errors="replace").decode() or "The tool returned nothing."

    async def _run(self, text: str) -> str:
        asked = json.loads(text)
        tool = None
        if isinstance(asked, dict):
            tool = self._tools.get(str(asked.get("name")))
        if tool is None:
            raise LookupError(f'"name" must be one of {", ".join(self._tools)}')
        arguments = asked.get("arguments") or {}
        if inspect.iscoroutinefunction(tool.func):
            value = await tool.acall(**arguments)
        else:
            value = await asyncio.wrap_future(background.abandonable(partial(tool, **arguments)))
        return value if isinstance(value, str) else to_json(value, fallback=str).decode()
