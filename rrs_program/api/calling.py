"""Write a draft that may call tools, and stop where its calls end."""

from rrs_program.api.calls import CLOSING, OPENING, read_calls
from rrs_program.api.toolset import Toolset
from rrs_program.transcript import evolve
from rrs_program.writing.generation import Generation

_AFTER_A_CALL = (CLOSING, "tool_response")
_TO_NEXT_CALL = 12
"""The tokens within which a further call must open."""


async def write_until_calls_end(generation: Generation, tools: Toolset) -> None:
    """Left to go on, a model makes up the results."""
    if not generation.prompt.shows_stops:
        await generation.write()
        return
    while await generation.write(_AFTER_A_CALL) and generation.prompt.stopped_on:
        stop = generation.prompt.stopped_on
        generation.prompt = generation.prompt.past_stop()
        _, calls = read_calls(generation.prompt.reply, ())
        if generation.prompt.in_thought or not calls or calls[-1].arguments is None:  # It may be inside a string.
            continue
        if stop != CLOSING or not tools.is_parallel or not await _opens_another(generation):
            generation.prompt = evolve(generation.prompt, cut_off=False)
            return


async def _opens_another(generation: Generation) -> bool:
    between = await generation.write((OPENING[1:],), _TO_NEXT_CALL)
    if not between or not between.stopped_on or between.text.strip() not in ("", OPENING[0]):
        return False
    generation.prompt = generation.prompt.past_stop()
    return True
