"""What is particular to the draft, the critique and the revision."""

import re
from typing import Any

from rrs_program.migrations.defaults import FORMAT_VERSION, defaults_of
from rrs_program.settings import Settings
from rrs_program.signatures import BriefCorrection, BriefDiagnosis, InitialReasoning, wording
from rrs_program.tasks import MATHEMATICS, Format, Values
from rrs_program.tasks.formats import Bare
from rrs_program.transcript import Message, Transcript, alternating, evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.conversation import asking, demonstrated, earlier_turns
from rrs_program.writing.early_exit import write_until_sure
from rrs_program.writing.generation import Generation
from rrs_program.writing.hints import hint_for
from rrs_program.writing.phase import Phase
from rrs_program.writing.setup import Setup
from rrs_program.writing.tools import END_OF_CALL, OUTPUT

CRITIQUE, REVISE = "[CRITIQUE]", "[REVISE]"
_SPARE = 0.2  # Of the budget.


class Draft(Phase):
    """It also holds the module's settings and setup, because a parent saves nothing but its predictors' state."""

    name, noun = "initial", "draft"
    setup = Setup(MATHEMATICS)

    def __init__(self, settings: Settings):
        super().__init__(InitialReasoning)
        self.settings = settings

    async def extend(self, candidate: Candidate, **further: Any) -> Candidate:
        draft = await super().extend(candidate, **further)
        if not draft.fork and draft.budget.tokens < candidate.budget.tokens:
            draft.call.notes.append(f"the context shortened the budget to {draft.budget.tokens} tokens")
        return draft

    def format(self, candidate: Candidate) -> Format:
        """Any other wording than the default may ask for reasoning, which only tags keep out of the answer."""
        form = candidate.call.task.format
        if form.bare and wording(self.signature) == wording(InitialReasoning):
            return form.bare
        return form

    def cued(self, candidate: Candidate) -> Transcript:
        return self.opened(candidate, *candidate.remarks, hint_for(self.signature), self.ask(self.format(candidate)))

    def ask(self, form: Format) -> str:
        if isinstance(form, Bare):
            return form.request_after_legend
        return " ".join(filter(None, (wording(self.signature), form.request_after_legend)))

    def opened(self, candidate: Candidate, *last_words: str) -> Transcript:
        """The opening, with these words after the problem. Whatever they are, all before them is cached."""
        task, inputs = candidate.call.task, candidate.call.inputs
        form = self.format(candidate)
        opening = [Message("system", text) for text in (candidate.call.settings.system, form.legend) if text]
        for demo in self.demos:
            opening += demonstrated(task, demo, self.ask(form), form)
        opening += earlier_turns(task, inputs, self.ask(form), form)
        opening.append(asking(task, inputs, *last_words))
        return evolve(candidate.transcript, opening=alternating(opening))

    async def compose(self, generation: Generation) -> None:
        settings = generation.budget.settings
        if settings.exit_at and generation.prompt.can_be_probed and generation.prompt.shows_stops:
            if settings.whole_draft:
                generation.budget = generation.budget.whole()
            generation.budget = generation.budget.reserving(self.reserve(generation))
            await write_until_sure(generation, self.format(generation.candidate), settings.exit_at)
            return
        # With shares, a whole draft starts with the same request as any other, so that methods can share it.
        await super().compose(generation)
        may_go_on = settings.whole_draft and settings.shares
        if may_go_on and generation.steps and generation.steps[-1].finish_reason == "length":
            generation.budget = generation.budget.whole().reserving(self.reserve(generation))
            first_part = generation.prompt.written
            await self.go_on(generation)
            written = generation.prompt.written
            if not written.startswith(first_part):  # A chat goes on in a new turn.
                generation.prompt = evolve(generation.prompt, written=first_part + written)

    def reserve(self, generation: Generation) -> int:
        """A chat cannot go on with an answer that the reserve has cut short. It keeps only one that it can spare."""
        tokens, budget = super().reserve(generation), generation.budget
        may_be_long = self.format(generation.candidate).may_be_long
        if may_be_long and budget.settings.shares is None and not generation.prompt.can_prefill:
            return tokens if tokens <= budget.tokens * _SPARE else 0
        return tokens

    async def go_on(self, generation: Generation) -> None:
        """Write past the draft's share."""
        if generation.steps[-1].finish_reason == "length" and generation.budget.left > 0:
            generation.prompt = generation.prompt.resumed()
            await generation.write()

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        saved = {"format_version": FORMAT_VERSION, "settings": self.settings.model_dump(mode="json")}
        return {**super().dump_state(json_mode), "rrs": saved | self.setup.dump_state()}

    def load_state(self, state: dict[str, Any], *, allow_unsafe_lm_state: bool = False) -> "Draft":
        state = dict(state)
        saved = state.pop("rrs", {})
        settings = self.settings.with_defaults(defaults_of(saved).settings).updated(**saved.get("settings", {}))
        super().load_state(state, allow_unsafe_lm_state=allow_unsafe_lm_state)
        self.settings = settings
        self.setup = self.setup.loaded(saved)
        return self


class Findings(Format):
    """A critique's answer is any text that follows its thinking."""

    noun, request, lead, reserve = "conclusion", "", "In short,", 96
    stop: tuple[str, ...] = ("\n\n", REVISE)
    demand = "Say in one or two sentences what you found."

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        if not reply.removeprefix(self.lead).strip():
            return None
        return {"sound": None}


class FindingsWithVerdict(Findings):
    noun, lead, stop, reserve = "verdict", "Verdict (correct or incorrect):", (REVISE,), 8
    _VERDICT = re.compile(
        r"verdict(?: \(correct(?: or |/)incorrect\))?+(?: is)?[\W_]{0,12}(?:the answer is )?(?=(\w+))", re.I
    )

    def __init__(self, request: str = Format.verdict_request):
        self.request = request
        self.demand = request

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        words = [word.lower() for word in self._VERDICT.findall(reply.replace(self.request, ""))]
        known = [word for word in words if word in ("correct", "right", "incorrect", "wrong", "not")]
        if not known:
            return None
        return {"sound": known[-1] in ("correct", "right")}


class Critique(Phase):
    name, noun, marker, stop = "critique", "critique", CRITIQUE, (REVISE,)

    def __init__(self) -> None:
        super().__init__(BriefDiagnosis)

    def format(self, candidate: Candidate) -> Format:
        """A verdict lets a sound draft stand. Made to write typed outputs again, a model spoils some of them."""
        wants_verdict = candidate.wants_verdict
        if wants_verdict is None:
            wants_verdict = candidate.call.task.format.suffers_from_rewriting and not candidate.call.is_checked
        if wants_verdict:
            return FindingsWithVerdict(candidate.call.task.format.verdict_request)
        return Findings()

    def cued(self, candidate: Candidate) -> Transcript:
        if candidate.tool_reply:
            parts = (candidate.tool_reply, "Go on with the review.", self.format(candidate).request)
            return candidate.transcript.plus(Message("tool", "\n".join(filter(None, parts)), marker=OUTPUT))
        tools = candidate.call.tools
        if tools:
            candidate = evolve(candidate, remarks=(*candidate.remarks, tools.offer))
        return super().cued(candidate)

    async def compose(self, generation: Generation) -> None:
        tools = generation.candidate.call.tools
        if not tools or not generation.prompt.shows_stops:
            await super().compose(generation)
            return
        # It stops at the end of a call, or it would make up the reply.
        generation.budget = generation.budget.reserving(self.reserve(generation))
        while await generation.write((*self.stop, END_OF_CALL)):
            stop = generation.prompt.stopped_on
            if not stop:
                break
            if stop != END_OF_CALL and not generation.prompt.in_thought:
                return
            generation.prompt = generation.prompt.past_stop()
            if tools.call_in(generation.prompt.reply) and not generation.prompt.in_thought:
                return

    def read(self, generation: Generation, form: Format) -> Values | None:
        tools = generation.candidate.call.tools
        waits = tools and tools.call_in(generation.prompt.reply)
        if waits:
            return {"sound": None}
        return super().read(generation, form)

    def reserve(self, generation: Generation) -> int:
        wants_verdict = isinstance(self.format(generation.candidate), FindingsWithVerdict)
        any_words_do = generation.prompt.replies_at_once and not wants_verdict
        if any_words_do:
            return 0
        return super().reserve(generation)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        return values is None  # A critique that was cut off still says something.

    def concluded(
        self, candidate: Candidate, text: str, values: Values | None, cut_off: bool, errors: tuple[str, ...] = ()
    ) -> Candidate:
        return evolve(candidate, critique=text, sound=(values or {}).get("sound"))


class Revision(Phase):
    name, noun, marker = "revise", "revision", REVISE
    # Having seen the pattern, a model may start another round of its own. Inside a line it only quotes.
    stop = (f"\n{CRITIQUE}",)

    def __init__(self) -> None:
        super().__init__(BriefCorrection)

    def request(self, candidate: Candidate) -> str:
        if candidate.sound is False:
            return self.format(candidate).reminder_after_verdict
        return super().request(candidate)
