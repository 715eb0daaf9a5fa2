"""Mend a draft's tool calls. The model is told the fault, and writes only the arguments that have one."""

import json
from difflib import get_close_matches
from typing import Any

from rrs_program.api.calls import ToolCall, read_calls
from rrs_program.api.json_text import json_spans, loaded
from rrs_program.api.toolset import Toolset
from rrs_program.engines.constraint import Constraint
from rrs_program.transcript import evolve
from rrs_program.writing.generation import Generation

_TRIES = 2
_NAME_TOKENS = 64
_MISSPELT = 0.75
"""How like a tool's name an unknown one must be. A grammar would force any other call onto some tool."""


async def mend_calls(generation: Generation, tools: Toolset) -> None:
    """Afterwards, the reply has the mended calls in the place of those that were written."""
    draft = generation.prompt
    words, written = read_calls(draft.reply, tools.schemas)
    if not written and not tools.is_required:
        return
    generation.budget = generation.budget.reserving(0)
    if not written:
        generation.candidate.note("the draft called no tool, and was made to")
        written = [ToolCall("", None)]
    if not tools.is_parallel:
        written = [next((call for call in written if call.name in tools.schemas), written[0])]
    calls: list[ToolCall] = []
    for call in written:
        meant = _meant(call, tools)
        if not meant:
            generation.candidate.note("a call of a tool that does not exist was left out")
            continue
        mended = await _mended(generation, tools, call, meant)
        if mended == call or mended not in (*calls, *written):  # No mending may have a tool do its work twice.
            calls.append(mended)
    if not calls and tools.is_required:
        calls = [await _mended(generation, tools, ToolCall("", None), list(tools.schemas))]
    if calls:
        rest = "\n".join(map(str, calls))
        cut_off = generation.prompt.cut_off and any(map(tools.fault, calls))
    else:
        rest = await _ask(generation, tools.fault(written[0]), "My reply without it:\n", "Reply without it.")
        cut_off = generation.prompt.cut_off
    reply = f"{words}\n\n{rest}"
    generation.prompt = evolve(generation.prompt, written=reply, began_in_thought=False, cut_off=cut_off)


def _meant(call: ToolCall, tools: Toolset) -> list[str]:
    if call.name in tools.schemas:
        return [call.name]
    if not call.name:
        return list(tools.schemas)
    return get_close_matches(call.name[:200], tools.schemas, cutoff=_MISSPELT)


async def _mended(generation: Generation, tools: Toolset, call: ToolCall, meant: list[str]) -> ToolCall:
    """If it cannot be mended, it is returned with its fault."""
    was_faulty = bool(call.name and tools.fault(call))
    name = meant[0] if len(meant) == 1 else await _choose(generation, meant)
    call = tools.respelt(ToolCall(name, call.arguments))
    for _ in range(_TRIES):
        if not name or not tools.fault(call):
            break
        call = tools.respelt(await _write_arguments(generation, tools, call))
    if was_faulty and not tools.fault(call):
        generation.candidate.note(f"the call of `{name}` was mended")
    return call


async def _choose(generation: Generation, names: list[str]) -> str:
    offer = f"The function to call is one of: {', '.join(names)}."
    limit = _NAME_TOKENS + generation.prompt.thinking_allowance
    said = await _ask(generation, offer, "Its name, as JSON:\n", "Name it.", {"enum": names}, limit)
    return min((name for name in names if name in said), key=lambda name: (said.index(name), -len(name)), default="")


async def _write_arguments(generation: Generation, tools: Toolset, call: ToolCall) -> ToolCall:
    schema = tools.schemas[call.name].given
    known = schema.get("properties", {})
    at_fault = tools.at_fault(call)
    kept = {}
    wanted = f"the arguments of `{call.name}`"
    if at_fault is not None:
        kept = {name: value for name, value in call.arguments.items() if name not in at_fault}
        needed = [name for name in (*known, *schema.get("required", ())) if name in at_fault]
        if at_fault.issubset(needed):
            schema = _only(schema, list(dict.fromkeys(needed)))
            wanted = f"{', '.join(f'`{name}`' for name in schema['required'])} for `{call.name}`"
    if known:
        schema = {"additionalProperties": False} | schema
    fault = "" if call.arguments is None else f"The call of `{call.name}` is not valid. {tools.fault(call)}"
    demand = f"Write {wanted} as one JSON object that fits this schema: {json.dumps(schema, ensure_ascii=False)}"
    said = await _ask(generation, fault, f"Here is a JSON object with {wanted}:\n", demand, schema)
    given = _arguments_in(said, call.name)
    return call if given is None else ToolCall(call.name, given | kept)


def _only(schema: dict[str, Any], names: list[str]) -> dict[str, Any]:
    properties = {name: schema.get("properties", {}).get(name, {}) for name in names}
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    return {"type": "object", "properties": properties, "required": names} | definitions


def _arguments_in(said: str, name: str) -> dict[str, Any] | None:
    """A chat model may write the whole call again."""
    _, calls = read_calls(said, [name])
    if calls:
        given = calls[0].arguments if calls[0].name == name else None
        return given if isinstance(given, dict) else None
    try:
        return dict(loaded(next(said[span] for span in json_spans(said) if said[span.start] == "{")))
    except (ValueError, StopIteration):
        return None


async def _ask(
    generation: Generation, fault: str, lead: str, demand: str, schema: dict[str, Any] | None = None, limit: int = 0
) -> str:
    """`lead` begins the model's answer, or else `demand` asks for it. Empty if there is no room."""
    before = generation.prompt
    quote = generation.client.quote
    prompt, _ = before.forcing(quote(f"{fault} {lead}".lstrip()), quote(f"{fault} {demand}".lstrip()), ())
    generation.prompt = evolve(prompt, is_forcing=True)
    constraint = Constraint(schema=json.dumps(schema)) if schema else None
    if not generation.client.honours(constraint):
        constraint = None
    if await generation.write(limit=limit, forced=True, constraint=constraint):
        return generation.prompt.reply
    generation.prompt = evolve(before, cut_off=True)
    return ""
