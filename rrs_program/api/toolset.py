"""A client's tools: how the model is told of them, and whether a call fits."""

import json
from contextlib import suppress
from typing import Any

from rrs_program.api.calls import CLOSING, OPENING, ToolCall
from rrs_program.api.json_text import loaded
from rrs_program.api.request import ChatRequest
from rrs_program.api.schemas import in_words, schema_of
from rrs_program.engines.templates.template import as_control

_OPENING, _CLOSING = as_control(OPENING), as_control(CLOSING)
_LEGEND = f"""### Tools

You can call functions, and should wherever one does what the user asks. Their signatures are in <tools></tools>:
<tools>
%s
</tools>

To call one, write a JSON object with its name and arguments within {_OPENING}{_CLOSING} XML tags:
{_OPENING}
{{"name": <function-name>, "arguments": <arguments-as-json>}}
{_CLOSING}"""
_NO_ARGUMENTS = {"type": "object", "properties": {}}


class Toolset:
    def __init__(self, request: ChatRequest):
        functions = [tool.function for tool in request.tools]
        self.listed = {function.name for function in functions}
        self.is_required = request.must_call
        self.is_parallel = request.parallel_tool_calls is not False and not request.named_tool
        self.schemas = {
            function.name: schema_of(function.parameters or _NO_ARGUMENTS, f"tools.{number}", is_lenient=True)
            for number, function in enumerate(functions)
            if function.name in request.callable_tools
        }
        """Of those that this turn may call."""
        # It lists them all, whatever the turn may call, so that the next turn finds it cached.
        signatures = (json.dumps(function.model_dump(exclude_none=True), ensure_ascii=False) for function in functions)
        self.legend = _LEGEND % "\n".join(signatures)
        self.request = ""
        if self.is_required:
            self.request = f"Reply with a call of {self.names}."
        elif len(self.schemas) < len(functions):
            self.request = f"Call no function but {self.names}."

    @property
    def names(self) -> str:
        return " or ".join(f"`{name}`" for name in self.schemas)

    def fault(self, call: ToolCall) -> str:
        """Empty if it fits."""
        if call.name not in self.schemas:
            return f"There is no function `{call.name[:100]}`."
        if not isinstance(call.arguments, dict):
            return "The arguments are not a JSON object."
        return " ".join(map(in_words, self.schemas[call.name].faults(call.arguments)[:4]))

    def at_fault(self, call: ToolCall) -> set[str] | None:
        """The arguments that are wrong, missing or unknown. None if the fault lies in no single ones."""
        if not isinstance(call.arguments, dict):
            return None
        schema = self.schemas[call.name]
        known = schema.given.get("properties", {})
        names: set[str] = set()
        for fault in schema.faults(call.arguments):
            if fault.path:
                names.add(str(fault.path[0]))
            elif list(fault.schema_path) == ["required"]:
                names |= set(schema.given["required"]) - call.arguments.keys()
            elif list(fault.schema_path) == ["additionalProperties"]:
                names |= call.arguments.keys() - known.keys()
            else:
                return None
        return names

    def respelt(self, call: ToolCall) -> ToolCall:
        """With what can be mended without a guess: "3" for 3, 3 for "3", and null for an argument left out."""
        if call.name not in self.schemas:
            return call
        for name in (self.at_fault(call) or set()) & set(call.arguments or ()):
            for arguments in _spellings(call.arguments, name):
                other = ToolCall(call.name, arguments)
                at_fault = self.at_fault(other)
                if at_fault is not None and name not in at_fault:
                    call = other
                    break
        return call


def _spellings(arguments: dict[str, Any], name: str) -> list[dict[str, Any]]:
    value = arguments[name]
    if value is None:
        return [{key: arguments[key] for key in arguments if key != name}]
    if isinstance(value, int) and not isinstance(value, bool):
        return [arguments | {name: str(value)}]
    if isinstance(value, str):
        with suppress(ValueError):
            return [arguments | {name: loaded(value)}]
    return []
