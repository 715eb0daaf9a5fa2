"""A signature that takes tools and gives calls of them, as each turn of `dspy.ReAct` does."""

import inspect
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import dspy
from dspy.adapters.types.tool import ToolCallResults
from pydantic import TypeAdapter, ValidationError

from rrs_program.tasks.formats import Values
from rrs_program.tasks.history import history_input, messages_in
from rrs_program.transcript import excerpt

SUBMIT = "submit"
"""The tool by which `dspy.ReAct` gives its final outputs."""
ToolCall: TypeAlias = dspy.ToolCalls.ToolCall


def tools_input(signature: type[dspy.Signature]) -> str | None:
    fields = signature.input_fields
    return next((name for name, field in fields.items() if field.annotation in (dspy.Tool, list[dspy.Tool])), None)


def calls_output(signature: type[dspy.Signature]) -> str | None:
    return next((name for name, field in signature.output_fields.items() if field.annotation is dspy.ToolCalls), None)


@dataclass(frozen=True)
class Toolset:
    """The tools of one turn, and what has happened before it."""

    tools: dict[str, dspy.Tool]
    output: str
    """The name of the output that holds the calls."""
    events: list[Values]
    """The history."""
    required: str | None
    """The tool that this turn must call, as on an agent's last."""

    @classmethod
    def of(cls, signature: type[dspy.Signature], inputs: Values, config: dict[str, Any]) -> Self | None:
        output, given = calls_output(signature), inputs.get(tools_input(signature) or "")
        tools = [tool for tool in (given if isinstance(given, list) else [given]) if isinstance(tool, dspy.Tool)]
        if not output or not tools:
            return None
        history = history_input(signature.input_fields)
        events = messages_in(history, inputs.get(history)) if history else []
        choice = config.get("tool_choice")
        required = choice.get("function", choice).get("name") if isinstance(choice, dict) else None
        return cls({tool.name: tool for tool in tools}, output, events, required)

    def calls_in(self, values: Values | None) -> list[ToolCall]:
        calls = (values or {}).get(self.output)
        return list(dspy.ToolCalls.model_validate(calls).tool_calls)

    @cached_property
    def ran(self) -> list[tuple[ToolCall, ToolCallResults.ToolCallResult]]:
        """The earlier calls, each with its result."""
        pairs: list[tuple[ToolCall, Any]] = []
        for event in self.events:
            calls = dspy.ToolCalls.model_validate(event.get(self.output))
            if calls.tool_call_results is not None:
                results = ToolCallResults.model_validate(calls.tool_call_results).tool_call_results
                pairs += zip(calls.tool_calls, results, strict=False)
        return [(call, result) for call, result in pairs if call.name != SUBMIT]

    @property
    def final_outputs(self) -> list[str]:
        return list(self.tools[SUBMIT].args) if SUBMIT in self.tools else []

    def submitted(self, values: Values) -> Values:
        """The final outputs with their types. Empty unless these values submit valid ones."""
        for call in reversed(self.calls_in(values)):
            if call.name == SUBMIT and not self.fault(call):
                kinds = self.tools[SUBMIT].arg_types
                return {name: TypeAdapter(kinds[name]).validate_python(call.args[name]) for name in self.final_outputs}
        return {}

    def fault(self, call: ToolCall) -> str:
        """Why DSPy would refuse the call. The tool is not run."""
        if call.name not in self.tools:
            return f"There is no tool `{excerpt(call.name, 100)}`. The tools are {_listed(self.tools)}."
        tool = self.tools[call.name]
        takes = f"It takes {_listed(tool.args) or 'no arguments'}."
        if lacking := [name for name in _required(tool) if name not in call.args]:
            return f"The call of `{call.name}` lacks {_listed(lacking)}. {takes}"
        try:
            tool._validate_and_parse_args(**call.args)
        except ValidationError as error:
            return f"The call of `{call.name}` has a wrong argument: {error.errors()[0]['msg']}. {takes}"
        except (ValueError, TypeError) as error:
            return f"The call of `{call.name}` does not fit: {excerpt(str(error), 400).rstrip('.')}. {takes}"
        return ""

    @cached_property
    def schema(self) -> str:
        """Of the calls that fit, in JSON."""
        names = [self.required] if self.required in self.tools else self.tools
        calls = [_object({"name": {"const": name}, "args": _arguments(self.tools[name])}) for name in names]
        return json.dumps(_object({"tool_calls": {"type": "array", "items": {"anyOf": calls}}}))


def _required(tool: dspy.Tool) -> list[str]:
    """A tool from MCP says so in its descriptions, since its function takes anything."""
    if tool.name == SUBMIT:
        return list(tool.args)
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    parameters = inspect.signature(tool.func).parameters.values()
    own = [each.name for each in parameters if each.kind in named and each.default is each.empty]
    return own + [name for name, about in (tool.arg_desc or {}).items() if about.endswith("(Required)")]


def _arguments(tool: dspy.Tool) -> dict[str, Any]:
    typed = all(schema.get("type") != "Any" for schema in tool.args.values())
    if not typed or "$ref" in json.dumps(tool.args, default=str) or (tool.has_kwargs and tool.name != SUBMIT):
        return {"type": "object"}
    properties = {name: _without(schema, "default") for name, schema in tool.args.items()}
    return _object(properties) | {"required": _required(tool)}


def _without(schema: dict[str, Any], keyword: str) -> dict[str, Any]:
    return {name: value for name, value in schema.items() if name != keyword}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)
