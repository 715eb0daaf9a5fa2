"""The methods that RRS is compared with. Each starts with the very request that RRS's draft makes."""

import random
from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.reflect.cycle import Cycle, Verifier
from rrs_program.settings import Settings
from rrs_program.tasks.formats import Format, Values
from rrs_program.tasks.task import Task
from rrs_program.transcript import END_THINK
from rrs_program.writing.pen import Pen, derive
from rrs_program.writing.phase import Place
from rrs_program.writing.phases import Draft
from rrs_program.writing.replay import SHARE

MOST_VOTES = 16


class OnePass(Draft):
    """A draft that goes on past the draft's share, to the end of the budget."""

    def __init__(self, settings: Settings, *, force: bool = True, wording: str | None = None):
        super().__init__(settings)
        self.force = force
        if wording:
            self.signature: type[dspy.Signature] = self.signature.with_instructions(wording)

    async def compose(self, pen: Pen, place: Place, until: int) -> int:
        share = await super().compose(pen, place, min(until, round(pen.transcript.budget * place.settings.shares[0])))
        if not pen.steps or not await self.carry_on(pen, until - self.reserve(pen, place, until)):
            return share  # So that any forced answer is RRS's own request too.
        if not self.force:
            await self.resume(pen, until)
        return until

    async def carry_on(self, pen: Pen, until: int) -> bool:
        """Take over from the shared draft. Returns whether there was anything to do."""
        return await self.resume(pen, until)

    async def resume(self, pen: Pen, until: int) -> bool:
        if pen.steps[-1].finish_reason != "length":
            return False
        if until > pen.transcript.spent:
            pen.add(pen.layout.resume(pen.transcript))
            await pen.write(until)
        return True

    def read(self, pen: Pen, form: Format) -> Values | None:
        # An answer announced at the end of the thinking stands when the write-up is cut off, as in `rrs grade`.
        return form.read(pen.text, True) if pen.cut_off and END_THINK in pen.text else super().read(pen, form)

    def needs_forcing(self, pen: Pen, values: Values | None) -> bool:
        # Every method asks a finished draft for an answer that it left unreadable, so none wins on format alone.
        return self.force if pen.cut_off else values is None


class S1(OnePass):
    """Budget forcing: the first two times that the model would end its thinking, it reads "Wait" instead."""

    async def carry_on(self, pen: Pen, until: int) -> bool:
        if END_THINK not in pen.text and pen.steps[-1].finish_reason == "length":
            await pen.write(until, (END_THINK,))
        for stop in ((END_THINK,), ()):
            if not pen.transcript.thinks or (pen.cut_off and END_THINK not in pen.text):
                break
            pen.shorten(len(pen.steps[-1].text.partition(END_THINK)[0]))
            pen.say("Wait")
            if not await pen.write(until, stop):
                break
        return True


class AlphaOne(OnePass):
    """Slow thinking: "Wait" after paragraphs, ever less often. From the alpha moment on, "Wait" ends the thought."""

    ALPHA = 1.4

    def __init__(self, settings: Settings, thinking_length: int):
        super().__init__(settings)
        self.moment = round(self.ALPHA * thinking_length)

    async def carry_on(self, pen: Pen, until: int) -> bool:
        share = SHARE.get()
        dice = random.Random(derive(pen.lm.kwargs.get("seed"), share.replay.name if share else random.random()))
        thought = pen.text.partition(END_THINK)[0]
        start = len(thought) - len(thought.removeprefix("<think>").lstrip())
        if not pen.transcript.thinks or (paragraph := thought.find("\n\n", start)) < 0:
            return await self.resume(pen, until)
        pen.shorten(paragraph + 2)
        while pen.transcript.in_thought and pen.transcript.spent < min(self.moment, until):
            if dice.random() < 1 - pen.transcript.spent / self.moment:
                pen.say("Wait")
            written = await pen.write(min(self.moment, until), ("\n\n",))
            if written is None or written.finish_reason == "loop":
                return True
            if written.finish_reason == "stop" and not written.stopped_on:
                if written.ids or not written.text:  # The model itself has ended.
                    return True
                pen.say("\n\n")  # A text endpoint drops the stop string.
        if pen.transcript.in_thought:
            written = await pen.write(until, ("Wait", END_THINK))
            if written is None or written.finish_reason != "stop":
                return True
            pen.shorten(len(written.text))
            pen.say(END_THINK)
        await pen.write(until)
        return True


class Drafts(dspy.Module):
    """One pass; or, given a `ceiling`, a vote of as many independent passes as fit under it."""

    def __init__(self, signature: Any, draft: OnePass, ceiling: int = 0, verifier: Verifier | None = None):
        super().__init__()
        self.task, self.draft, self.ceiling, self.verifier = Task(signature), draft, ceiling, verifier

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        cycle = Cycle(self.task, self.draft.settings, inputs, self.verifier if self.ceiling else None)
        ballots = [await cycle.draft(self.draft, mark=1.0)]
        # A draft with less room than those before it took would only be cut off.
        while len(ballots) < MOST_VOTES and (left := self.ceiling - cycle.spent) >= cycle.spent / len(ballots) > 0:
            ballots.append(await cycle.draft(self.draft, fork=len(ballots), most=left, mark=1.0))
        winner = ballots[0]
        if len(ballots) > 1:
            winner = await background.in_thread(cycle.join(winner).decide, ballots)
        cycle.stopped = f"a vote of {len(ballots)}" if self.ceiling else "one pass"
        return await cycle.result(ballots[0], winner)
