"""Mend a draft's tool calls. The model is told the fault, and writes only the arguments that have one."""

import json
import re
from typing import Any

from rrs_program.api.calls import ToolCall, read_calls, surely_words
from rrs_program.api.json_text import json_spans, loaded
from rrs_program.api.toolset import Toolset
from rrs_program.engines.constraint import Constraint
from rrs_program.transcript import evolve
from rrs_program.writing.generation import Generation

_TRIES = 2
_NAME_TOKENS = 64
_ADMITS_OTHERS = (
    *("additionalProperties", "patternProperties", "unevaluatedProperties", "propertyNames", "minProperties"),
    *("allOf", "anyOf", "oneOf", "if", "dependentSchemas", "dependentRequired", "dependencies", "$ref"),
)
_REFERS_TO_PROPERTY = re.compile(r'"\$ref": "#(?!/\$defs/|/definitions/)')


async def mend_calls(generation: Generation, tools: Toolset) -> None:
    """Afterwards, the reply has the mended calls in the place of those that were written."""
    words, written = read_calls(generation.prompt.reply, tools.schemas)
    if not written and not tools.is_required:
        return
    generation.budget = generation.budget.reserving(0)
    if not written:
        generation.candidate.note("the draft called no tool, and was made to")
        words = surely_words(words)
    calls = await _mend_each(generation, tools, written)
    rest = ""
    if not calls and tools.is_required:
        calls = [await _mended(generation, tools, ToolCall("", None), list(tools.schemas))]
    elif not calls:  # A grammar would force it onto some tool. So the model chooses freely, between them and words.
        fault = f"{tools.fault(written[0])} The only ones are {tools.names}."
        rest = await _ask(generation, fault, "So here is my reply again:\n", "Reply again.")
        _, written = read_calls(rest, tools.schemas)
        calls = await _mend_each(generation, tools, written)
    cut_off = generation.prompt.cut_off
    if calls:
        rest = "\n".join(map(str, calls))
        cut_off = cut_off and any(map(tools.fault, calls))
    reply = generation.client.quote(f"{words}\n\n{rest}")
    generation.prompt = evolve(generation.prompt, written=reply, began_in_thought=False, cut_off=cut_off)


async def _mend_each(generation: Generation, tools: Toolset, written: list[ToolCall]) -> list[ToolCall]:
    calls: list[ToolCall] = []
    for call in written:
        meant = _meant(call, tools)
        if not meant:
            generation.candidate.note("a call of a tool that is not on offer was left out")
            continue
        mended = await _mended(generation, tools, call, meant)
        if not tools.is_parallel:
            return [mended]
        if mended == call or mended not in (*calls, *written):  # No mending may have a tool do its work twice.
            calls.append(mended)
    return calls


def _meant(call: ToolCall, tools: Toolset) -> list[str]:
    """One letter can make another tool, as in `get_user` and `set_user`. So only case and separators may differ."""
    if call.name in tools.schemas:
        return [call.name]
    if not call.name:
        return list(tools.schemas)
    if call.name in tools.listed:
        return []
    return [name for name in tools.schemas if _letters(name) == _letters(call.name)]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.removeprefix("functions.")).lower()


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
        if known and schema.keys().isdisjoint(_ADMITS_OTHERS):  # A confused model copies the schema's own keys.
            kept = {name: value for name, value in kept.items() if name in (*known, *schema.get("required", ()))}
        needed = [name for name in (*known, *schema.get("required", ())) if name in at_fault]
        if at_fault.issubset(needed) and not _REFERS_TO_PROPERTY.search(json.dumps(schema)):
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
