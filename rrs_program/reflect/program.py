"""Evidence from a program: the critic solves the problem in Python, and reads the answer off its output.

It does not see the draft, whose mistakes it would otherwise copy.
"""

import dspy

from rrs_program.answers.extract import extract_code
from rrs_program.answers.programs.interpreter import interpret
from rrs_program.engines import background
from rrs_program.errors import ContextError
from rrs_program.reflect.printed import is_number, is_stray_output, read_printed, without_noise
from rrs_program.tasks import Format, Task, Values
from rrs_program.tasks.outputs import output_for
from rrs_program.transcript import Message, as_text, evolve, excerpt
from rrs_program.writing.candidate import Call, Candidate
from rrs_program.writing.conversation import alternating, asking, earlier_turns
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase
from rrs_program.writing.probability import per_token
from rrs_program.writing.tools import LONGEST_REPLY, OUTPUT

ASK = "Write a short Python program that works out the answer and prints it."
"""Asked for no comments and nothing but the answer, SmolLM3 often printed a guess."""
_OPEN, _CLOSE = "```python\n", "\n```"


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
        output = without_noise(output)
        block, reply = f"{_OPEN}{code.strip()}{_CLOSE}", excerpt(output, LONGEST_REPLY)
        shown = f"{block}\n{OUTPUT} {reply}"
        found = evolve(found, solution=shown, critique=shown, probability=per_token(generation.logprobs))
        if not ran:
            start.note(f"the program gave no result ({output.splitlines()[-1]:.200})")
            return found
        if printed := await _as_printed(found, output, draft):
            start.note(f"the program printed {reply:.200}")  # No request holds it.
            return printed
        if reply != output:  # The model could copy only an excerpt.
            start.note(f"the program printed {len(output):,} characters that are no answer")
            return found
        transcript = client.replied(transcript, Message("assistant", block), generation.prompt)
        transcript = transcript.plus(Message("tool", f"{reply}\n\n{form.request}", marker=OUTPUT))
        generation.prompt = client.prompt(transcript).up_to_date(transcript)
        found = evolve(found, values=await _read_off(generation, form))
        if is_stray_output(as_text(found.answer), output, draft):
            start.note(f"the program printed no answer, but {reply:.200}")
            return evolve(found, values=None)
        return await found.checked()


def _opening(call: Call) -> tuple[Message, ...]:
    task, system = call.task, call.settings.system
    ask = ASK + (f" The answer: {about}." if (about := _described(task)) else "")
    turns = [*earlier_turns(task, call.inputs, task.format.request), asking(task, call.inputs, ask)]
    return alternating([Message("system", system), *turns] if system else turns)


def _described(task: Task) -> str:
    """What the outputs are, without the form that they are asked for in. Empty if the signature does not say."""
    about = {name: output_for(name, field).description for name, field in task.outputs.items()}
    return "; ".join(about.values() if len(about) == 1 else (f"{name} {text}".strip() for name, text in about.items()))


async def _written(generation: Generation) -> str | None:
    if not generation.prompt.can_prefill:  # The model opens the block itself.
        return extract_code(generation.prompt.reply) if await generation.write() else None
    generation.prompt = generation.prompt.begun(_OPEN)
    completion = await generation.write((_CLOSE,), limit=generation.budget.tokens // 2)
    if not completion or generation.prompt.cut_off:
        return None
    generation.prompt = generation.prompt.past_stop()
    if not completion.stopped_on:
        generation.say(_CLOSE)
    return completion.text


async def _as_printed(found: Candidate, output: str, draft: Candidate) -> Candidate | None:
    """An output of the answer's own kind needs no model to copy it. A small one would garble it."""
    values = read_printed(output, draft)
    if values is None:
        return None
    printed = await evolve(found, values=values).checked()
    return printed if printed.passed is not False or is_number(output) else None  # The model may mend its form.


async def _read_off(generation: Generation, form: Format) -> Values | None:
    generation.prompt = generation.prompt.begun(form.open_lead)
    generation.budget = generation.budget.reserving(0)
    stop, limit = (form.stop, form.reserve) if generation.prompt.can_prefill else ((), 0)
    if not await generation.write(stop, limit):
        return None
    reply, cut_off = generation.prompt.reply, generation.prompt.cut_off
    return form.read(reply, cut_off) or (None if cut_off else form.read(reply + form.close))
