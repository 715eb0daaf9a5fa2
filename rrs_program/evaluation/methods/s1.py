"""s1's budget forcing: the first two times that the model would end its thinking, it reads "Wait" instead."""

from rrs_program.evaluation.methods.one_pass import ThoughtEditor
from rrs_program.transcript import END_THINK
from rrs_program.writing.generation import Generation


class S1(ThoughtEditor):
    def goes_on(self, generation: Generation) -> bool:
        return True

    async def go_on(self, generation: Generation) -> None:
        if END_THINK not in generation.prompt.written and generation.steps[-1].finish_reason == "length":
            await generation.write((END_THINK,))
        for stop in ((END_THINK,), ()):
            prompt = generation.prompt
            if not prompt.thinks or (prompt.cut_off and END_THINK not in prompt.written):
                break
            generation.shorten(len(generation.steps[-1].text.partition(END_THINK)[0]))
            generation.say("Wait")
            if not await generation.write(stop):
                break
