"""The phase that solves the problem in Python, and reads the answer off the program's output.

It does not see the draft, whose mistakes it would otherwise copy.
"""

from typing import Any

import dspy

from rrs_program import background
from rrs_program.answers.extract import extract_code
from rrs_program.engines.client import Client
from rrs_program.errors import ContextError
from rrs_program.sandbox.interpreter import interpret
from rrs_program.signatures import PythonProgram, wording
from rrs_program.tasks import Task, Values
from rrs_program.tasks.outputs import output_for
from rrs_program.transcript import Message, Transcript, alternating, as_text, evolve, excerpt
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.conversation import asking, earlier_turns
from rrs_program.writing.generation import Generation
from rrs_program.writing.hints import hint_for
from rrs_program.writing.moves import PROGRAM_OPENS
from rrs_program.writing.phase import Phase
from rrs_program.writing.printed import is_number, is_stray_output, read_printed, without_noise
from rrs_program.writing.probability import per_token
from rrs_program.writing.tools import LONGEST_REPLY, OUTPUT

_CLOSE = "\n```"


class Program(Phase):
    """If its program does not run, the candidate has no answer, and so no vote."""

    name = "program"
    noun = "program"

    def __init__(self) -> None:
        super().__init__(PythonProgram)

    async def solve(self, start: Candidate, draft: Candidate, **options: Any) -> Candidate:
        """A path of its own, from `start`. The draft only shows what kind of text an answer is."""
        prediction = await self.call_on(start, draft, problem=start.call.problem, **options)
        return prediction._candidate

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        candidate = self.handed()
        start = candidate or self.standing_alone(inputs)
        draft = self.handed(1) or start
        client = await self.client_for(start, inputs)
        with dspy.context(send_stream=None):  # Its text is no part of a reply.
            found, code = await self._write_and_run(client, evolve(start, phase=self.noun), draft)
        return self.predicted(inputs, {"program": code}, candidate and found)

    def cued(self, candidate: Candidate) -> Transcript:
        call = candidate.call
        ask = wording(self.signature)
        about = _describe_outputs(call.task)
        if about:
            ask += f" The answer: {about}."
        turns = []
        if call.settings.system:
            turns.append(Message("system", call.settings.system))
        for demo in self.demos:
            if demo.get("problem") and demo.get("program"):
                turns.append(Message("user", f"{demo['problem']}\n\n{ask}"))
                turns.append(Message("assistant", _fenced(demo["program"])))
        turns += earlier_turns(call.task, call.inputs, call.task.format.request, call.task.format)
        turns.append(asking(call.task, call.inputs, *candidate.remarks, hint_for(self.signature), ask))
        return evolve(candidate.transcript, opening=alternating(turns), messages=(), reopen_thinking=False)

    async def _write_and_run(self, client: Client, start: Candidate, draft: Candidate) -> tuple[Candidate, str]:
        transcript = self.cued(start)
        try:
            generation = Generation(self.name, client, evolve(start, transcript=transcript))
        except ContextError:  # Another model's may be smaller than the draft's.
            start.note("the program was skipped: the context is full")
            return evolve(start, skipped="there was no room for the program"), ""
        generation.budget = generation.budget.reserving(start.call.task.format.reserve)
        code = await _write_code(generation)
        if not code:
            start.note("the critic finished no program")
            return evolve(start, budget=generation.budget, remarks=()), ""

        ran, output = await background.in_thread(interpret, code)
        output = without_noise(output)
        reply = excerpt(output, LONGEST_REPLY)
        shown = f"{_fenced(code)}\n{OUTPUT} {reply}"
        found = evolve(
            start,
            transcript=client.replied(transcript, Message("assistant", _fenced(code)), generation.prompt),
            budget=generation.budget,
            remarks=(f"The program gave this:\n{reply}",),
            solution=shown,
            critique=shown,
            output=reply,
            probability=per_token(generation.logprobs),
        )
        if not ran:
            found.note(f"the program gave no result ({output.splitlines()[-1]:.200})")
            return found, code
        return await _with_answer(found, output, draft, generation), code


def _fenced(code: str) -> str:
    return f"{PROGRAM_OPENS}{code.strip()}{_CLOSE}"


def _describe_outputs(task: Task) -> str:
    """What they are, without the form that they are asked for in. Empty if the signature does not say."""
    about = {name: output_for(name, field).description for name, field in task.outputs.items()}
    if len(about) == 1:
        return "".join(about.values())
    return "; ".join(f"{name} {text}".strip() for name, text in about.items())


async def _write_code(generation: Generation) -> str | None:
    if not generation.prompt.can_prefill:  # The model opens the block itself.
        if not await generation.write():
            return None
        return extract_code(generation.prompt.reply)
    generation.prompt = generation.prompt.begun(PROGRAM_OPENS)
    completion = await generation.write((_CLOSE,), limit=generation.budget.tokens // 2)
    if not completion or generation.prompt.cut_off:
        return None
    generation.prompt = generation.prompt.past_stop()
    if not completion.stopped_on:
        generation.say(_CLOSE)
    return completion.text


async def _with_answer(found: Candidate, output: str, draft: Candidate, generation: Generation) -> Candidate:
    """An output of the answer's own kind needs no model to copy it. A small one would garble it."""
    values = read_printed(output, draft)
    if values is not None:
        printed = await evolve(found, values=values).checked()
        if printed.passed is not False or is_number(output):  # Otherwise the model may mend its form.
            found.note(f"the program printed {output:.200}")  # No request holds it.
            return printed
    if len(output) > LONGEST_REPLY:  # The model could copy only an excerpt.
        found.note(f"the program printed {len(output):,} characters that are no answer")
        return found
    values = await _ask_for_answer(found, output, generation)
    read = evolve(found, values=values, budget=generation.budget)
    if is_stray_output(as_text(read.answer), output, draft):
        found.note(f"the program printed no answer, but {output:.200}")
        return evolve(read, values=None)
    return await read.checked()


async def _ask_for_answer(found: Candidate, output: str, generation: Generation) -> Values | None:
    form = found.call.task.format
    transcript = found.transcript.plus(Message("tool", f"{output}\n\n{form.request}", marker=OUTPUT))
    prompt = generation.client.prompt(transcript).up_to_date(transcript)
    generation.prompt = prompt.begun(form.open_lead)
    generation.budget = generation.budget.reserving(0)
    if generation.prompt.can_prefill:
        completion = await generation.write(form.stop, form.reserve)
    else:
        completion = await generation.write()
    if not completion:
        return None
    reply = generation.prompt.reply
    if generation.prompt.cut_off:
        return form.read(reply, cut_off=True)
    return form.read(reply) or form.read(reply + form.close)
