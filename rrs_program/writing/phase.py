"""A `dspy.Predict` that continues a transcript. Its instructions are the cue after its marker."""

from functools import partial
from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.engines.client import Client
from rrs_program.engines.history import forget_with_caller
from rrs_program.errors import ContextError, InputError
from rrs_program.settings import Settings
from rrs_program.signatures import wording
from rrs_program.tasks import MATHEMATICS, Format, Values
from rrs_program.transcript import BREAK, Message, Transcript, as_text, evolve, excerpt
from rrs_program.writing.answering import finish_answer, force, write_reply
from rrs_program.writing.candidate import Call, Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.hints import hint_for
from rrs_program.writing.probability import of_solution
from rrs_program.writing.streaming import relayed, wait

_LONG = 16_000  # Characters.


class Phase(dspy.Predict):
    """Cue, generate, read; and force a short answer if none can be read."""

    name: str
    noun: str
    marker = ""
    stop: tuple[str, ...] = ()

    async def extend(self, candidate: Candidate) -> Candidate:
        """The candidate after this phase. The predictor is called as DSPy calls any, with callbacks and trace."""
        draft, critique = excerpt(candidate.solution), excerpt(candidate.critique or "")
        seen = {"problem": candidate.call.problem, "draft": draft, "critique": critique}
        inputs = {name: text for name, text in seen.items() if name in self.signature.input_fields}
        return await (await self.acall(candidate=candidate, **inputs))._candidate.checked()

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return wait(self.aforward(**inputs))

    async def aforward(self, candidate: Candidate | None = None, **inputs: Any) -> dspy.Prediction:
        before = candidate or self._standing_alone(inputs)
        given = before.call.overrides | {name: inputs.pop(name) for name in ("lm", "config") if name in inputs}
        client = await self.client(given)
        cued = self.cued(before)
        start = partial(Generation, self.name, client, evolve(before, transcript=cued))
        # Tokenising a long problem here would hold up every other call.
        is_long = not cued.prompts and sum(len(message.text) for message in cued.opening) > _LONG
        generation = await background.in_thread(start) if is_long else start()
        if candidate is None:
            generation.budget = generation.budget.whole()
        outputs: dict[str, str] = {}
        async with relayed(self, generation, outputs):
            await self.compose(generation)
            after, text = await self._finish(generation) if generation.steps else (self._skip(before, generation), "")
            outputs.update(zip(self.signature.output_fields, (text, as_text(after.answer) or ""), strict=False))
        self._trace(inputs, outputs)
        forget_with_caller(self)
        prediction = dspy.Prediction(**outputs)
        if candidate:  # For `extend`. It holds the engine, so a prediction that the user gets has none.
            prediction._candidate = evolve(
                after, phase=self.noun, remarks=(), tool_reply="", skipped=not generation.steps
            )
        return prediction

    async def client(self, overrides: dict[str, Any]) -> Client:
        """The LM that writes this phase, given a call's own `lm` and `config`."""
        lm = overrides.get("lm") or self.lm or dspy.settings.lm
        return await Client.ready(lm, self.config | (overrides.get("config") or {}))

    def format(self, call: Call) -> Format:
        return call.task.format

    def cued(self, candidate: Candidate) -> Transcript:
        """The transcript with this phase's cue at its end."""
        output = next(iter(self.signature.output_fields))
        shown = [f"A {self.noun} from another problem:\n{demo[output]}" for demo in self.demos if demo.get(output)]
        request = self.format(candidate.call).reminder
        parts = (wording(self.signature), *shown, *candidate.remarks, hint_for(self.signature), request)
        return candidate.transcript.plus(Message("user", "\n".join(filter(None, parts)), marker=self.marker))

    async def compose(self, generation: Generation) -> None:
        """Generate the phase's text, short of a forced answer."""
        generation.budget = generation.budget.reserving(self.reserve(generation))
        await self.write(generation)

    async def write(self, generation: Generation) -> None:
        form = self.format(generation.candidate.call)
        await write_reply(generation, form, self.stop)
        if generation.budget.settings.shares is None:
            await finish_answer(generation, form)

    def reserve(self, generation: Generation) -> int:
        """The tokens that a forced answer may need."""
        return self.format(generation.candidate.call).reserve + generation.prompt.thinking_allowance

    def read(self, generation: Generation, form: Format) -> Values | None:
        return form.read(generation.prompt.reply, generation.prompt.cut_off)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None or cut_off

    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        """The candidate with what this phase found."""
        return evolve(candidate, solution=text, values=values, cut_off=cut_off, errors=errors, check=None)

    async def _finish(self, generation: Generation) -> tuple[Candidate, str]:
        candidate, prompt = generation.candidate, generation.prompt
        form, forced, closing = self.format(candidate.call), "", ""
        values, notes = self.read(generation, form), [_fault(generation)]
        errors = form.errors(prompt.reply) if values is None and not prompt.cut_off else []
        if self.needs_forcing(values, prompt.cut_off):
            forced, closing = await force(generation, form, errors)
        if forced:
            values = form.read(forced + closing, generation.prompt.cut_off) or values
            notes.append(f"'s {form.noun} was forced")
            errors += form.errors(forced + closing) if values is None and not generation.prompt.cut_off else []
        if generation.refusal:
            notes.append(f" could not go on: the provider refused it ({generation.refusal})")
        errors = list(dict.fromkeys(errors))
        if errors:
            notes.append(f" failed validation: {excerpt(' '.join(errors), 500)}")
        for note in filter(None, notes):
            candidate.note(f"the {self.noun}{note}")

        thought, reply = prompt.thought, prompt.reply
        # A model that never closed its thought has answered inside it. A chat model may think again when forced.
        thoughts = ["" if thought == reply.replace(BREAK, "") else thought]
        if forced and (more := generation.prompt.thought) not in forced.replace(BREAK, ""):
            thoughts.append(more)
        said = f"{reply}\n\n{forced.removesuffix(closing)}{closing}".strip()
        message = Message("assistant", said, "\n\n".join(thoughts).strip())
        text = f"{reply or thought}\n\n{forced}".strip().replace(BREAK, "")
        transcript = generation.client.replied(candidate.transcript, message, generation.prompt)
        candidate = evolve(candidate, transcript=transcript, budget=generation.budget)
        candidate = self.concluded(candidate, text, values, prompt.cut_off, tuple(errors))
        if self.name != "critique":
            answer = as_text(candidate.answer) or ""
            candidate = evolve(candidate, probability=of_solution(generation.logprobs, answer))
        return candidate, text

    def _skip(self, candidate: Candidate, generation: Generation) -> Candidate:
        if generation.out_of_room and not candidate.transcript.prompts:
            raise ContextError("the problem is too long for the model's context")
        if not candidate.call.spent and (least := generation.client.least_tokens) > 1:
            raise InputError(f"the budget leaves the draft fewer than the {least} tokens that the model demands")
        why = "context is full" if generation.out_of_room else "budget is spent"
        why = f"provider refused it ({generation.refusal})" if generation.refusal else why
        candidate.note(f"the {self.noun} was skipped: the {why}")
        uncued = evolve(generation.candidate.transcript, messages=candidate.transcript.messages)
        candidate = evolve(candidate, transcript=uncued, budget=generation.budget, values=None, check=None)
        return self.concluded(candidate, "", None, True)

    def _standing_alone(self, inputs: dict[str, Any]) -> Candidate:
        """For a phase that is called by itself, as any predictor can be. Its other inputs stand for the work so far."""
        start = Call(MATHEMATICS, Settings(), {"problem": inputs.get("problem")}).start()
        work = "".join(f"\n\n{inputs[name]}" for name in list(self.signature.input_fields)[1:])
        replies = (Message("assistant", work),) if work else ()
        return evolve(start, transcript=Transcript((Message("user", start.call.problem),), replies))

    def _trace(self, inputs: dict[str, Any], outputs: dict[str, str]) -> None:
        """Optimisers put traces into prompts and demonstrations, so they get excerpts."""
        trace, limit = dspy.settings.trace, dspy.settings.max_trace_size
        if trace is not None and limit > 0:
            del trace[: max(0, len(trace) - limit + 1)]
            given, got = ({name: _traced(str(text)) for name, text in side.items()} for side in (inputs, outputs))
            trace.append((self, given, dspy.Prediction(**got)))


def _traced(text: str) -> str:
    """An excerpt is a little longer than its limit. Cutting it again would lose the count of what it leaves out."""
    return text if len(text) < 1600 else excerpt(text, 1500)


def _fault(generation: Generation) -> str:
    if generation.steps[-1].finish_reason == "loop":
        return " was stopped for repeating itself"
    if generation.prompt.cut_off:
        return f" was cut off by the {'context' if generation.out_of_room else 'budget'}"
    return "" if generation.prompt.reply or generation.prompt.thought else " was empty"
