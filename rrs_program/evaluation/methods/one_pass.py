"""The controls: a draft with the whole budget and no reflection, alone or in a vote."""

from typing import Any

import dspy

from rrs_program.rules.book import Rulebook, Rules
from rrs_program.search import Strategy
from rrs_program.search.phases import Phases
from rrs_program.search.run import run
from rrs_program.settings import Settings
from rrs_program.tasks import Format, Task, Values, Verifier
from rrs_program.transcript import END_THINK
from rrs_program.writing.answering import write_thought
from rrs_program.writing.call import Call, Same
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase
from rrs_program.writing.phases import Draft


class OnePass(Draft):
    """A draft that goes on past the draft's share, to the end of the budget."""

    def __init__(self, settings: Settings, *, force: bool = True, wording: str | None = None):
        super().__init__(settings)
        self.force = force
        if wording:
            self.signature: type[dspy.Signature] = self.signature.with_instructions(wording)

    @classmethod
    def like(cls, draft: Draft) -> "OnePass":
        """With another draft's wording, demonstrations and model."""
        one_pass = cls(draft.settings)
        for name in ("signature", "demos", "lm", "config", "callbacks", "setup"):
            setattr(one_pass, name, getattr(draft, name))
        return one_pass

    async def compose(self, generation: Generation) -> None:
        await Phase.compose(self, generation)  # A control never exits early.
        if generation.steps and self.goes_on(generation):  # If not, any forced answer is RRS's own request too.
            generation.budget = generation.budget.whole().reserving(self.reserve(generation))
            await self.go_on(generation)
            if not self.force:
                generation.budget = generation.budget.reserving(0)
                await self.go_on(generation)

    def goes_on(self, generation: Generation) -> bool:
        return generation.steps[-1].finish_reason == "length"

    def read(self, generation: Generation, form: Format) -> Values | None:
        # An answer announced at the end of the thinking stands when the write-up is cut off, as in `rrs grade`.
        if generation.prompt.cut_off and END_THINK in generation.prompt.written:
            return form.read(generation.prompt.written, True)
        return super().read(generation, form)

    def needs_forcing(self, values: Values | None, cut_off: bool) -> bool:
        # Every method asks a finished draft for an answer that it left unreadable, so none wins on format alone.
        return self.force if cut_off else values is None


class ThoughtEditor(OnePass):
    """A control that edits the thinking, and so leaves the reply for later."""

    async def write(self, generation: Generation) -> None:
        await write_thought(generation, self.format(generation.candidate))
        if not generation.steps:
            await generation.write()


class Drafts(dspy.Module):
    """A strategy that only drafts, with a draft of the control's own kind."""

    def __init__(
        self,
        task: Task,
        draft: OnePass,
        strategy: Strategy,
        verifier: Verifier | None = None,
        same: Same | None = None,
        rules: Rules | None = None,
    ):
        super().__init__()
        self.task = task
        self.draft = draft
        self.strategy = strategy
        self.verifier = verifier
        self.same = same
        self.rules = Rulebook.of(rules).without_picks()

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        call = Call(self.task, self.draft.settings, inputs, self.verifier, self.same, book=self.rules)
        outcome = await run(self.strategy, call, Phases(self.draft))
        return outcome.prediction
