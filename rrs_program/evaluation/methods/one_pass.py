"""The controls: a draft with the whole budget and no reflection, alone or in a vote."""

from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.reflect.join import Join
from rrs_program.reflect.result import result
from rrs_program.settings import Settings
from rrs_program.tasks import Format, Task, Values, Verifier
from rrs_program.transcript import END_THINK
from rrs_program.writing.answering import write_thought
from rrs_program.writing.candidate import Call, Same
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase
from rrs_program.writing.phases import Draft

MOST_VOTES = 16


class OnePass(Draft):
    """A draft that goes on past the draft's share, to the end of the budget."""

    def __init__(self, settings: Settings, *, force: bool = True, wording: str | None = None):
        super().__init__(settings)
        self.force = force
        if wording:
            self.signature: type[dspy.Signature] = self.signature.with_instructions(wording)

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
        await write_thought(generation, self.format(generation.candidate.call))
        if not generation.steps:
            await generation.write()


class Drafts(dspy.Module):
    """One pass; or, given a `ceiling`, a vote of as many independent passes as fit under it."""

    def __init__(
        self, task: Task, draft: OnePass, ceiling: int = 0, verifier: Verifier | None = None, same: Same | None = None
    ):
        super().__init__()
        self.task, self.draft, self.ceiling, self.verifier, self.same = task, draft, ceiling, verifier, same

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        with Call(self.task, self.draft.settings, inputs, self.verifier, self.same) as call:
            return await self._vote(call)

    async def _vote(self, call: Call) -> dspy.Prediction:
        drafts = [await self.draft.extend(call.start())]
        most = 1 if (await self.draft.client(call.overrides)).is_greedy else MOST_VOTES
        # A draft with less room than those before it took would only be cut off.
        while len(drafts) < most and (left := self.ceiling - call.spent) >= call.spent / len(drafts) > 0:
            drafts.append(await self.draft.extend(call.start().forked(0, len(drafts), left)))
        winner = await background.in_thread(Join(drafts[0]).decide, drafts) if len(drafts) > 1 else drafts[0]
        call.candidates += drafts[1:]
        call.stopped = f"a vote of {len(drafts)}" if self.ceiling else "one pass"
        return await result(drafts[0], winner)
