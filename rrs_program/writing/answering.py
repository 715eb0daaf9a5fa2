"""Have the model reason freely, and then give an answer under a grammar, where the engine allows."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from rrs_program.engines.constraint import SPACE, Constraint, literally
from rrs_program.tasks.formats import Format, Place
from rrs_program.tasks.outputs import Text, exact_json
from rrs_program.transcript import END_THINK, evolve
from rrs_program.writing.generation import Generation

_SCALAR_TOKENS, _OTHER_TOKENS = 12, 32
"""What a long output leaves for each that follows it."""
_SENTENCE = re.compile(r"\w[^.\n]{30,}")
_SHORT_TOKENS = 96
"""What a forced text leaves for a second, brief try."""


async def write_reply(generation: Generation, form: Format, markers: tuple[str, ...]) -> None:
    """One request where the engine can start a grammar at the answer's opening, and else one more for each output."""
    whole = Constraint(slots=form.slots) if form.slots else None
    if generation.client.honours(whole):
        if await write_thought(generation, form):
            generation.prompt = generation.prompt.past_stop()
        elif generation.steps:
            return
        await generation.write(markers, constraint=whole)
    elif form.is_typed and _can_constrain(generation, form.places) and not generation.prompt.hides_stops:
        await generation.write_to_marker((*markers, form.places[0].opening))
        await _write_after_reasoning(generation, form)
    else:
        await generation.write_to_marker(markers)


async def write_thought(generation: Generation, form: Format) -> bool:
    """Write the thinking apart, where a grammar would start at a mere mention of a tag. True if the reply is next."""
    prompt = generation.prompt
    may_think = prompt.in_thought or (prompt.can_be_probed and not prompt.thinks)
    if not (may_think and form.slots and generation.client.honours(Constraint(slots=form.slots))):
        return False
    return bool(await generation.write((END_THINK,))) and generation.prompt.stopped_on == END_THINK


async def finish_answer(generation: Generation, form: Format) -> None:
    """An answer that was cut off takes the tokens that were kept for forcing one. They could not hold it anew."""
    if not generation.steps or generation.steps[-1].finish_reason != "length" or not generation.prompt.can_prefill:
        return
    begun = form.unfinished(generation.prompt.reply)
    if begun is not None and not _goes_in_circles(begun):
        generation.budget = generation.budget.reserving(0)
        await generation.write()


def _goes_in_circles(text: str) -> bool:
    """Whether a sentence comes three times, whatever its numbers. The items of a JSON list are meant to be alike."""
    if text.lstrip().startswith(("{", "[{", "[\n", '["')):
        return False
    sentences = Counter(_SENTENCE.findall(re.sub(r"[\d\[\]]", "", text)))
    return max(sentences.values(), default=0) >= 3


async def force(generation: Generation, form: Format, errors: Sequence[str] = ()) -> tuple[str, str]:
    """Have the model answer at once. Returns what it said, if there was room, and the closing that it lacks."""
    before = generation.prompt
    needed = generation.budget.tokens if form.may_be_long else form.reserve
    generation.budget = generation.budget.for_forcing(needed, before.thinking_allowance)
    is_whole = form.read(before.reply, before.cut_off) is not None  # Then the model was cut off while it reconsidered.
    kept = {}
    if before.can_prefill and not is_whole:
        kept = form.sound_parts(before.reply)
    if kept or _can_constrain(generation, form.places):
        generation.prompt, _ = before.forcing("", "", ())
        lead = form.brief_lead if before.cut_off else form.lead
        if await _write_places(generation, form, lead, kept, forced=True):
            return generation.prompt.written, ""
    else:
        generation.prompt, stop = before.forcing(form.lead, " ".join([*errors, form.demand]), form.stop)
        constraint = form.constraint if generation.client.honours(form.constraint) else None
        if await generation.write(stop, forced=True, constraint=constraint):
            return generation.prompt.forced(form.lead, form.close)
    generation.prompt = before
    return "", ""


async def _write_after_reasoning(generation: Generation, form: Format) -> None:
    prompt, opening = generation.prompt, form.places[0].opening
    if not generation.steps or prompt.cut_off or prompt.in_thought:
        return
    if prompt.stopped_on == opening:
        generation.prompt = prompt.past_stop()
        lead = ""
    elif prompt.shows_stops or form.read(prompt.reply) is not None:
        return
    else:  # The engine does not say whether the model wrote the opening or ended.
        lead = opening if prompt.written[-1:].isspace() else f"\n{opening}"
    generation.budget = generation.budget.reserving(0)
    await _write_places(generation, form, lead, {}, forced=False)


async def _write_places(generation: Generation, form: Format, lead: str, kept: dict[str, str], forced: bool) -> bool:
    """A request for each output that is not `kept`, with the tags written by RRS. False if there was room for none."""
    requests = len(generation.steps)
    opening = lead
    for number, place in enumerate(form.places):
        later = form.places[number + 1 :]
        next_opening = f"\n{later[0].opening}" if later else ""
        limit = _limit(generation, [other for other in later if other.output.name not in kept])
        if place.output.name in kept:
            generation.say(opening + kept[place.output.name] + place.close)
        elif not await _write_output(generation, form, place, (opening, next_opening), limit, forced):
            generation.candidate.note(f"the output `{place.output.name}` was cut off")
            generation.prompt = evolve(generation.prompt, cut_off=True)
            break
        opening = next_opening
        if generation.prompt.written.endswith(next_opening):
            opening = ""
    return len(generation.steps) > requests


async def _write_output(
    generation: Generation, form: Format, place: Place, openings: tuple[str, str], limit: int, forced: bool
) -> bool:
    """A forced text that runs on is asked for again in JSON: a small model closes a quote sooner than a tag."""
    name = place.output.name
    in_json = _one_text(name)
    is_prose = isinstance(place.output, Text) and not place.output.is_code
    if not (forced and form.is_typed and is_prose and generation.client.honours(in_json)):
        return await _write_value(generation, place, *openings, limit, forced)
    before, end = generation.prompt, generation.budget.spent + limit
    if limit >= 2 * _SHORT_TOKENS and await _write_value(generation, place, *openings, limit - _SHORT_TOKENS, forced):
        return True
    generation.prompt = before
    generation.say(f"\n\nThe text of the {name}, as one complete sentence:\n```json\n")
    short = await generation.write(limit=max(1, end - generation.budget.spent), forced=True, constraint=in_json)
    try:
        text = exact_json.load(short.text if short else "")[name]
    except (ValueError, LookupError, TypeError):
        return False
    generation.candidate.note(f"the output `{name}` was asked for in brief, to fit the budget")
    generation.prompt = evolve(before, cut_off=False, added="")
    generation.say(openings[0] + form.write({name: text}).removeprefix(place.opening))
    return True


def _one_text(name: str) -> Constraint:
    schema = {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
    return Constraint(schema=json.dumps(schema | {"additionalProperties": False}))


async def _write_value(
    generation: Generation, place: Place, opening: str, next_opening: str, limit: int, forced: bool
) -> bool:
    """False if the value was cut off. Half a value is never closed, so it is never read."""
    constraint = _constraint(generation, place, opening)
    is_pattern = bool(constraint and constraint.pattern)
    generation.say(opening[:-1] if is_pattern else opening)
    stop: tuple[str, ...] = ()
    if not constraint:
        stop = tuple(text for text in (place.close, next_opening) if text)
    completion = await generation.write(stop, limit, forced=forced, constraint=constraint)
    if completion is None:
        return False
    if completion.stopped_on:
        generation.prompt = generation.prompt.past_stop()
    elif not (is_pattern and completion.text.endswith(place.close)):
        if generation.prompt.cut_off:
            return False
        generation.say(place.close)
    return True


def _constraint(generation: Generation, place: Place, opening: str) -> Constraint | None:
    """A pattern spans from the opening's last character to the close, because a model's tokens do: `{-`, `2}`."""
    output = place.output
    options = []
    if output.pattern:
        before, after = literally(opening[-1:]), literally(place.close)
        options.append(Constraint(pattern=f"{before}{SPACE}({output.pattern}){SPACE}{after}"))
    if output.schema:
        options.append(Constraint(schema=output.schema))
    return next(filter(generation.client.honours, options), None)


def _can_constrain(generation: Generation, places: Sequence[Place]) -> bool:
    return any(_constraint(generation, place, place.opening) for place in places)


def _limit(generation: Generation, later: Sequence[Place]) -> int:
    left = generation.budget.left
    for_later = sum(_SCALAR_TOKENS if place.output.pattern else _OTHER_TOKENS for place in later)
    return max(left - for_later, left // (len(later) + 1), 1)
