"""AlphaOne: "Wait" after paragraphs, ever less often. From the alpha moment on, "Wait" ends the thought."""

import random

from rrs_program.engines.client import derive
from rrs_program.evaluation.methods.one_pass import ThoughtEditor
from rrs_program.settings import Settings
from rrs_program.transcript import END_THINK, THINK
from rrs_program.writing.generation import Generation
from rrs_program.writing.replay import current_share

ALPHA = 1.4


class AlphaOne(ThoughtEditor):
    def __init__(self, settings: Settings, thinking_length: int):
        super().__init__(settings)
        self.moment = round(ALPHA * thinking_length)

    def goes_on(self, generation: Generation) -> bool:
        return _first_paragraph(generation) > 0 or super().goes_on(generation)

    async def go_on(self, generation: Generation) -> None:
        if not (paragraph := _first_paragraph(generation)):
            return await super().go_on(generation)
        share, seed = current_share(), generation.client.options.get("seed")
        dice = random.Random(derive(seed, share.replay.name if share else random.random()))
        generation.shorten(paragraph)
        while generation.prompt.in_thought and generation.budget.left > 0 and generation.budget.spent < self.moment:
            if dice.random() < 1 - generation.budget.spent / self.moment:
                generation.say("Wait")
            written = await generation.write(("\n\n",), limit=self.moment - generation.budget.spent)
            if written is None or written.finish_reason == "loop":
                return
            if written.finish_reason == "stop" and not written.stopped_on:
                if written.ids or not written.text:  # The model itself has ended.
                    return
                generation.say("\n\n")  # A text endpoint drops the stop string.
        if generation.prompt.in_thought:
            written = await generation.write(("Wait", END_THINK))
            if written is None or written.finish_reason != "stop":
                return
            generation.shorten(len(written.text))
            generation.say(END_THINK)
        await generation.write()


def _first_paragraph(generation: Generation) -> int:
    """Where the thinking's first paragraph ends; 0 if it does not."""
    thought = generation.prompt.written.partition(END_THINK)[0]
    end = thought.find("\n\n", len(thought) - len(thought.removeprefix(THINK).lstrip()))
    return end + 2 if generation.prompt.thinks and end >= 0 else 0
