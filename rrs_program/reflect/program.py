"""Evidence from a program: the critic solves the problem in Python, and reads the answer off its output.

It does not see the draft, whose mistakes it would otherwise copy.
"""

import dspy

from rrs_program.answers.extract import extract_code
from rrs_program.answers.programs.interpreter import interpret
from rrs_program.engines import background
from rrs_program.tasks import Format, Values
from rrs_program.transcript import Message, evolve, excerpt
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.conversation import alternating, asking, earlier_turns
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase
from rrs_program.writing.probability import per_token
from rrs_program.writing.tools import LONGEST_REPLY, OUTPUT

ASK = "Write a short Python program that works out the answer and prints it."
_OPEN, _CLOSE = "```python\n", "\n```"


async def by_program(critic: Phase, start: Candidate) -> Candidate:
    """A path of its own. If the program does not run, the candidate has no answer, and so no vote."""
    call, client = start.call, await critic.client(start.call.overrides)
    task, system = call.task, call.settings.system
    opening = [Message("system", system)] if system else []
    opening += [*earlier_turns(task, call.inputs, task.format.request), asking(task, call.inputs, ASK)]
    transcript = evolve(start.transcript, opening=alternating(opening), reopen_thinking=False)
    generation = Generation(critic.name, client, evolve(start, transcript=transcript))
    generation.budget = generation.budget.whole().reserving(task.format.reserve)
    failed = evolve(start, phase="program")

    with dspy.context(send_stream=None):  # It is no part of a phase's text.
        if not (code := await _written(generation)):
            start.note("the critic finished no program")
            return failed
        probability, block = per_token(generation.logprobs), f"{_OPEN}{code.strip()}{_CLOSE}"
        ran, output = await background.in_thread(interpret, code)
        output = excerpt(output, LONGEST_REPLY)
        shown = f"{block}\n{OUTPUT} {output}"
        if not ran:
            start.note(f"the program gave no result ({output.splitlines()[-1]:.200})")
            return evolve(failed, critique=shown)
        transcript = client.replied(transcript, Message("assistant", block), generation.prompt)
        transcript = transcript.plus(Message("tool", f"{output}\n\n{task.format.request}", marker=OUTPUT))
        generation.prompt = client.prompt(transcript).up_to_date(transcript)
        values = await _read_off(generation, task.format)
    found = evolve(failed, solution=shown, critique=shown, values=values, probability=probability)
    return await evolve(found, transcript=transcript, budget=generation.budget).checked()


async def _written(generation: Generation) -> str | None:
    bare, generation.prompt = generation.prompt, generation.prompt.begun(_OPEN)
    if generation.prompt is bare:  # A chat: the model opens the block itself.
        return extract_code(generation.prompt.reply) if await generation.write() else None
    completion = await generation.write((_CLOSE,), limit=generation.budget.tokens // 2)
    if not completion or generation.prompt.cut_off:
        return None
    generation.prompt = generation.prompt.past_stop()
    if not completion.stopped_on:
        generation.say(_CLOSE)
    return completion.text


async def _read_off(generation: Generation, form: Format) -> Values | None:
    asked = not generation.prompt.replies_at_once and await generation.write()  # A chat cannot be started off.
    if asked and (values := form.read(generation.prompt.reply, generation.prompt.cut_off)):
        return values
    forced, closing = await generation.force(form)
    return form.read(forced + closing, generation.prompt.cut_off)
