"""A `dspy.Predict` that continues a transcript. Its instructions are the cue after its marker."""

from contextvars import ContextVar
from typing import Any

import dspy

from rrs_program import background
from rrs_program.engines.client import Client, is_greedy
from rrs_program.engines.history import forget_with_caller
from rrs_program.engines.keys import storable
from rrs_program.engines.prompts.turns import Prompt
from rrs_program.errors import ContextError, InputError
from rrs_program.rules.changes import Changes
from rrs_program.settings import Settings
from rrs_program.signatures import wording
from rrs_program.tasks import MATHEMATICS, Format, Values
from rrs_program.tasks.formats import Parts
from rrs_program.transcript import BREAK, Message, Transcript, as_text, evolve, excerpt
from rrs_program.writing.answering import finish_answer, force, write_reply
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.hints import hint_for
from rrs_program.writing.offences import first_offence, watched_rules
from rrs_program.writing.probability import of_solution
from rrs_program.writing.streaming import relayed, wait

_LONG = 16_000  # Characters.
_HANDED: ContextVar[tuple["Phase", list[Candidate]] | None] = ContextVar("rrs_handed", default=None)


class Phase(dspy.Predict):
    """Cue, generate, read; and force a short answer if none can be read."""

    name: str
    noun: str
    marker = ""
    stop: tuple[str, ...] = ()

    async def extend(self, candidate: Candidate, **further: Any) -> Candidate:
        """The candidate after this phase. The predictor is called as DSPy calls any, with callbacks and trace."""
        seen = {
            "problem": candidate.call.problem,
            "draft": excerpt(candidate.solution),
            "critique": excerpt(candidate.critique or ""),
        }
        inputs = {name: text for name, text in seen.items() if name in self.signature.input_fields}
        prediction = await self.call_on(candidate, **inputs, **further)
        return await prediction._candidate.checked()

    async def call_on(self, *candidates: Candidate, **inputs: Any) -> dspy.Prediction:
        """They go beside the inputs, which callbacks and traces show."""
        handed = list(candidates)
        token = _HANDED.set((self, handed))
        try:
            return await self.acall(**inputs)
        finally:
            _HANDED.reset(token)
            handed.clear()  # An open connection keeps a copy of the context in which it was made.

    def handed(self, place: int = 0) -> Candidate | None:
        """One of those that it was called on. None for a phase that is called by itself."""
        handed = _HANDED.get()
        return handed[1][place] if handed and handed[0] is self and handed[1] else None

    def forward(self, **inputs: Any) -> dspy.Prediction:
        return wait(self.aforward(**inputs))

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        candidate = self.handed()
        before = candidate or self.standing_alone(inputs)
        generation = await self.begin(before, await self.client_for(before, inputs))
        if before.is_watched:
            _watch(generation, self.format(before))
        if candidate is None:
            generation.budget = generation.budget.whole()
        outputs: dict[str, str] = {}
        async with relayed(self, generation, outputs):
            await self.compose(generation)
            if generation.steps:
                after, text = await self._finish(generation)
            else:
                after, text = self._skip(before, generation), ""
            texts = (text, as_text(after.answer) or "")
            outputs.update(zip(self.signature.output_fields, texts, strict=False))
        after = evolve(after, phase=self.noun, remarks=(), tool_reply="", is_watched=False)
        return self.predicted(inputs, outputs, candidate and after)

    def predicted(self, inputs: dict[str, Any], outputs: dict[str, str], after: Candidate | None) -> dspy.Prediction:
        """The candidate is for `extend`. It holds the engine, so a prediction that the user gets has none."""
        self._trace(inputs, outputs)
        forget_with_caller(self)
        prediction = dspy.Prediction(**outputs)
        if after:
            prediction._candidate = after
        return prediction

    async def client_for(self, candidate: Candidate, inputs: dict[str, Any]) -> Client:
        """Takes this request's own `lm` and `config` out of the inputs."""
        own = {name: inputs.pop(name) for name in ("lm", "config") if name in inputs}
        return await self.client(candidate.call.overrides | own)

    async def client(self, overrides: dict[str, Any]) -> Client:
        """The LM that writes this phase, given a call's own `lm` and `config`."""
        return await Client.ready(*self._lm_and_config(overrides))

    def is_greedy(self, overrides: dict[str, Any]) -> bool:
        lm, config = self._lm_and_config(overrides)
        return is_greedy(getattr(lm, "kwargs", {}) | config)

    def format(self, candidate: Candidate) -> Format:
        return candidate.call.task.format

    def request(self, candidate: Candidate) -> str:
        """The end of the cue, which asks for the answer."""
        return self.format(candidate).reminder

    def cued(self, candidate: Candidate) -> Transcript:
        """The transcript with this phase's cue at its end."""
        output = next(iter(self.signature.output_fields))
        shown = [f"A {self.noun} from another problem:\n{demo[output]}" for demo in self.demos if demo.get(output)]
        request = self.request(candidate)
        parts = (wording(self.signature), *shown, *candidate.remarks, hint_for(self.signature), request)
        return candidate.transcript.plus(Message("user", "\n".join(filter(None, parts)), marker=self.marker))

    async def compose(self, generation: Generation) -> None:
        """Generate the phase's text, short of a forced answer."""
        generation.budget = generation.budget.reserving(self.reserve(generation))
        await self.write(generation)

    async def write(self, generation: Generation) -> None:
        form = self.format(generation.candidate)
        await write_reply(generation, form, self.stop)
        if generation.budget.settings.shares is None:
            await finish_answer(generation, form)

    def reserve(self, generation: Generation) -> int:
        """The tokens that a forced answer may need."""
        return self.format(generation.candidate).reserve + generation.prompt.thinking_allowance

    def read(self, generation: Generation, form: Format) -> Values | None:
        return form.read(generation.prompt.reply, generation.prompt.cut_off)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None or cut_off

    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        """The candidate with what this phase found."""
        return evolve(candidate, solution=text, values=values, cut_off=cut_off, errors=errors, check=None, checks={})

    def _lm_and_config(self, overrides: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        lm = overrides.get("lm") or self.lm or dspy.settings.lm
        return lm, self.config | (overrides.get("config") or {})

    async def begin(self, candidate: Candidate, client: Client) -> Generation:
        cued = evolve(candidate, transcript=self.cued(candidate), skipped="")
        characters = sum(len(message.text) for message in cued.transcript.opening)
        if characters > _LONG and not cued.transcript.prompts:  # Tokenising it here would hold up every other call.
            return await background.in_thread(Generation, self.name, client, cued)
        return Generation(self.name, client, cued)

    async def _finish(self, generation: Generation) -> tuple[Candidate, str]:
        """The candidate with this phase's outputs, and the phase's text."""
        candidate = generation.candidate
        form = self.format(candidate)
        prompt = generation.prompt  # Before any forcing.
        values = self.read(generation, form)
        notes = [_fault(generation)]
        errors = []
        if values is None and not prompt.cut_off:
            errors = form.errors(prompt.reply)

        untyped = form.untyped(prompt.reply) if errors else {}

        forced = closing = ""
        if not generation.was_halted and self.needs_forcing(values, prompt.cut_off):
            forced, closing = await force(generation, form, errors)
        if forced:
            values = form.read(forced + closing, generation.prompt.cut_off) or values
            notes.append(f"'s {form.noun} was forced")
            if values is None and not generation.prompt.cut_off:
                errors += form.errors(forced + closing)
            if values and untyped and (why := Changes(candidate.call.inputs, untyped, values).made_up):
                notes.append(f"'s forced {form.noun} was refused: {why}")
                values = None
        if generation.was_halted:
            values = None
        if values and isinstance(form, Parts):
            values = candidate.call.task.revalidated(values)

        errors = list(dict.fromkeys(errors))
        if generation.refusal:
            notes.append(f" could not go on: the provider refused it ({generation.refusal})")
        if errors:
            notes.append(f" failed validation: {excerpt(' '.join(errors), 500)}")
        for note in filter(None, notes):
            candidate.note(f"the {self.noun}{note}")

        message = _as_message(prompt, generation.prompt, forced, closing)
        transcript = generation.client.replied(candidate.transcript, message, generation.prompt)
        candidate = evolve(candidate, transcript=transcript, budget=generation.budget)
        text = f"{prompt.reply or prompt.thought}\n\n{forced}".strip().replace(BREAK, "")
        candidate = self.concluded(candidate, text, values, prompt.cut_off, tuple(errors))
        if self.name != "critique":
            answer = as_text(candidate.answer) or ""
            candidate = evolve(candidate, probability=of_solution(generation.logprobs, answer))
            candidate = evolve(candidate, form=form, untyped=untyped, halted=generation.was_halted)
        return candidate, text

    def _skip(self, candidate: Candidate, generation: Generation) -> Candidate:
        if generation.out_of_room and not candidate.transcript.prompts:
            raise ContextError("the problem is too long for the model's context")
        least = generation.client.least_tokens
        if not candidate.call.spent and least > 1:
            raise InputError(f"the budget leaves the draft fewer than the {least} tokens that the model demands")
        if generation.refusal:
            why = f"the provider refused it ({generation.refusal})"
        elif generation.out_of_room:
            why = "the context is full"
        else:
            why = "the budget is spent"
        candidate.note(f"the {self.noun} was skipped: {why}")
        uncued = evolve(generation.candidate.transcript, messages=candidate.transcript.messages)
        candidate = evolve(candidate, transcript=uncued, budget=generation.budget, values=None, check=None)
        candidate = evolve(candidate, skipped=f"the {self.noun} was skipped")
        return self.concluded(candidate, "", None, True)

    def standing_alone(self, inputs: dict[str, Any]) -> Candidate:
        """For a phase that is called by itself, as any predictor can be. Its other inputs stand for the work so far."""
        start = Candidate.start(Call(MATHEMATICS, Settings(), {"problem": inputs.get("problem")}))
        transcript = Transcript((Message("user", start.call.problem),))
        _, *work = self.signature.input_fields
        if work:
            transcript = transcript.plus(Message("assistant", "".join(f"\n\n{inputs[name]}" for name in work)))
        return evolve(start, transcript=transcript)

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        """DSPy leaves out an LM's `api_key`, and would save any other secret."""
        state: dict[str, Any] = super().dump_state(json_mode)
        if state.get("lm"):
            state["lm"] = storable(state["lm"])
        return state

    def _trace(self, inputs: dict[str, Any], outputs: dict[str, str]) -> None:
        """Optimisers put traces into prompts and demonstrations, so they get excerpts."""
        trace = dspy.settings.trace
        limit = dspy.settings.max_trace_size
        if trace is None or limit <= 0:
            return
        del trace[: max(0, len(trace) - limit + 1)]
        given = {name: _traced(str(text)) for name, text in inputs.items()}
        got = {name: _traced(text) for name, text in outputs.items()}
        trace.append((self, given, dspy.Prediction(**got)))


def _watch(generation: Generation, form: Format) -> None:
    rules = watched_rules(generation.candidate.call.rules)
    if rules and generation.prompt.can_prefill:
        generation.halts = lambda reply: first_offence(rules, form, reply, is_whole=False) is not None


def _as_message(before: Prompt, after: Prompt, forced: str, closing: str) -> Message:
    """A phase's whole reply, from its prompt before and after the forcing."""
    thoughts = []
    if before.thought != before.reply.replace(BREAK, ""):  # Otherwise it never closed its thought, and answered inside.
        thoughts.append(before.thought)
    if forced and after.thought not in forced.replace(BREAK, ""):  # A chat model may think again when forced.
        thoughts.append(after.thought)
    said = f"{before.reply}\n\n{forced.removesuffix(closing)}{closing}"
    return Message("assistant", said.strip(), "\n\n".join(thoughts).strip())


def _traced(text: str) -> str:
    """An excerpt is a little longer than its limit. Cutting it again would lose the count of what it leaves out."""
    return text if len(text) < 1600 else excerpt(text, 1500)


def _fault(generation: Generation) -> str:
    if generation.was_halted:
        return " was halted where it broke a rule"
    if generation.was_filtered:
        return " was stopped by the provider's content filter"
    if generation.steps[-1].finish_reason == "loop":
        return " was stopped for repeating itself"
    if generation.prompt.cut_off and generation.out_of_room:
        return " was cut off by the context"
    if generation.prompt.cut_off:
        return " was cut off by the budget"
    if not generation.prompt.reply and not generation.prompt.thought:
        return " was empty"
    return ""
