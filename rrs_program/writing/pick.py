"""The phase that reads a passage of a request, and fills in the arguments of the rule that it states."""

from typing import Any

import dspy

from rrs_program.errors import ContextError
from rrs_program.rules.hints import Hint
from rrs_program.rules.picking import EXAMPLES
from rrs_program.signatures import RuleChoice, wording
from rrs_program.transcript import Message, Transcript, evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase

_TOKENS = 64


class Pick(Phase):
    name = "pick"
    noun = "choice of rules"

    def __init__(self) -> None:
        super().__init__(RuleChoice)

    async def fill_in(self, start: Candidate, hint: Hint, **options: Any) -> str:
        """The rule's call, as the model wrote it."""
        prediction = await self.call_on(start, passage=hint.passage, rule=hint.name, **options)
        return str(prediction.call)

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        candidate = self.handed()
        start = candidate or self.standing_alone({"problem": inputs["passage"], **inputs})
        client = await self.client_for(start, inputs)
        transcript = Transcript(self._opening(inputs["passage"], inputs["rule"]))
        try:
            generation = Generation(self.name, client, evolve(start, transcript=transcript, in_foreground=False))
        except ContextError:
            return self.predicted(inputs, {"call": ""}, None)
        generation.prompt = generation.prompt.begun(inputs["rule"])
        stop = ("\n",) if generation.prompt.can_prefill else ()
        with dspy.context(send_stream=None):
            await generation.write(stop, _TOKENS + generation.prompt.thinking_allowance, greedy=True)
        return self.predicted(inputs, {"call": generation.prompt.reply}, None)

    def _opening(self, passage: str, rule: str) -> tuple[Message, ...]:
        """All but the last turn is the same for every call, and so cached."""
        own = [(demo["passage"], demo["call"]) for demo in self.demos if demo.get("passage") and demo.get("call")]
        turns = [Message("system", wording(self.signature))]
        for said, call in (*EXAMPLES, *own):
            turns += [_asking(said, call.partition("(")[0]), Message("assistant", call)]
        return (*turns, _asking(passage, rule))


def _asking(passage: str, rule: str) -> Message:
    return Message("user", f"Instruction: {passage.strip()}\nWrite it as a call of {rule}.")
