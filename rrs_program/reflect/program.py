"""Evidence from a program: the critic solves the problem in Python, and reads the answer off its output.

It does not see the draft, whose mistakes it would otherwise copy.
"""

import re
from decimal import Decimal

import dspy

from rrs_program.answers.extract import extract_code
from rrs_program.answers.programs.interpreter import interpret
from rrs_program.engines import background
from rrs_program.errors import ContextError
from rrs_program.tasks import Format, Values
from rrs_program.tasks.formats import described
from rrs_program.transcript import Message, evolve, excerpt
from rrs_program.writing.candidate import Call, Candidate
from rrs_program.writing.conversation import alternating, asking, earlier_turns
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase
from rrs_program.writing.probability import per_token
from rrs_program.writing.tools import LONGEST_REPLY, OUTPUT

ASK = "Write a short Python program that works out the answer and prints it."
"""Asked for no comments and nothing but the answer, SmolLM3 often printed a guess."""
_OPEN, _CLOSE = "```python\n", "\n```"
_NUMBER = re.compile(r"-?\d{1,200}(\.\d+)?")


async def by_program(critic: Phase, draft: Candidate, start: Candidate) -> Candidate:
    """A path of its own, from `start`. If the program does not run, the candidate has no answer, and so no vote."""
    client, form = await critic.client(start.call.overrides), start.call.task.format
    transcript = evolve(start.transcript, opening=_opening(start.call), reopen_thinking=False)
    found = evolve(start, phase="program")
    try:
        generation = Generation(critic.name, client, evolve(start, transcript=transcript))
    except ContextError:  # Another model's may be smaller than the draft's.
        start.note("the program was skipped: the context is full")
        return found
    generation.budget = generation.budget.whole().reserving(form.reserve)

    with dspy.context(send_stream=None):  # It is no part of a phase's text.
        if not (code := await _written(generation)):
            start.note("the critic finished no program")
            return found
        ran, output = await background.in_thread(interpret, code)
        block, reply = f"{_OPEN}{code.strip()}{_CLOSE}", excerpt(output, LONGEST_REPLY)
        shown = f"{block}\n{OUTPUT} {reply}"
        found = evolve(found, solution=shown, critique=shown, probability=per_token(generation.logprobs))
        if not ran:
            start.note(f"the program gave no result ({output.splitlines()[-1]:.200})")
            return found
        if printed := await _as_printed(found, reply, draft):
            start.note(f"the program printed {reply:.200}")  # No request holds it.
            return printed
        transcript = client.replied(transcript, Message("assistant", block), generation.prompt)
        transcript = transcript.plus(Message("tool", f"{reply}\n\n{form.request}", marker=OUTPUT))
        generation.prompt = client.prompt(transcript).up_to_date(transcript)
        return await evolve(found, values=await _read_off(generation, form)).checked()


def _opening(call: Call) -> tuple[Message, ...]:
    task, system = call.task, call.settings.system
    ask = ASK + (f" The answer: {about}." if (about := described(task.outputs)) else "")
    turns = [*earlier_turns(task, call.inputs, task.format.request), asking(task, call.inputs, ask)]
    return alternating([Message("system", system), *turns] if system else turns)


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


async def _as_printed(found: Candidate, output: str, draft: Candidate) -> Candidate | None:
    """A bare number, or a text that the verifier passes, needs no model to copy it. A small one would garble it."""
    # If the draft answers "(B)", a printed 3 is no answer, but a count or an index.
    numeric = not draft.answered or re.search(r"\d", str(draft.answer))
    task, number = found.call.task, _NUMBER.fullmatch(output) if numeric else None
    if len(task.outputs) > 1 or not (number or found.call.verifier):
        return None
    if number and number[1]:  # 18.0 and 17.999999999999996 both mean 18.
        output = f"{Decimal(f'{float(output):.15g}'):f}"
    values = task.format.read(task.format.write(dict.fromkeys(task.outputs, output)))
    try:
        printed = await evolve(found, values=values).checked()
    except Exception:
        if number:
            raise
        return None  # The verifier was written for answers, and this may be a sentence.
    return printed if printed.passed or (number and printed.answered) else None


async def _read_off(generation: Generation, form: Format) -> Values | None:
    bare, generation.prompt = generation.prompt, generation.prompt.begun(form.open_lead)
    generation.budget = generation.budget.reserving(0)
    if not await (generation.write() if generation.prompt is bare else generation.write(form.stop, form.reserve)):
        return None
    reply, cut_off = generation.prompt.reply, generation.prompt.cut_off
    return form.read(reply, cut_off) or (None if cut_off else form.read(reply + form.close))
