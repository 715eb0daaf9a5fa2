"""Have the model judge a statement with one token, on a prefix that is already cached."""

import math
import re
from typing import Any

import dspy

from rrs_program.engines.constraint import Constraint
from rrs_program.signatures import Judgement, wording
from rrs_program.transcript import Message, evolve
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.generation import Generation
from rrs_program.writing.phase import Phase

CHECK = "[CHECK]"
_YES_OR_NO = Constraint(pattern="Yes|No")
_VERDICT = re.compile(r"(?i)[\W_]*+(?:(y|ye|yes|true)|(n|no|false))\b")
_CHAT_TOKENS = 4
_AS_RULE = "Check your answer against this rule: {}\nDoes your answer follow the rule? Reply Yes or No."


class Probe(Phase):
    name = "probe"
    noun = "probe"
    marker = CHECK

    def __init__(self) -> None:
        super().__init__(Judgement)

    def question(self, statement: str) -> str:
        return f"{wording(self.signature)}\n{statement}\nReply Yes or No."

    def after_answer(self, candidate: Candidate, statement: str, *, is_rule: bool) -> Candidate:
        """Asked only if a rule is true, a small model does not see that its answer is meant, and says No."""
        question = self.question(statement)
        if is_rule and wording(self.signature) == wording(Judgement):
            question = _AS_RULE.format(statement)
        cue = "\n".join([*candidate.remarks, question])
        return evolve(candidate, transcript=candidate.transcript.plus(Message("user", cue, marker=self.marker)))

    async def ask(self, cued: Candidate, statement: str, **options: Any) -> float | None:
        """The probability that it is true. None if the model says neither yes nor no, or the budget has no room."""
        prediction = await self.call_on(cued, problem=cued.call.problem, statement=statement, **options)
        return prediction._candidate.probability

    async def aforward(self, **inputs: Any) -> dspy.Prediction:
        candidate = self.handed()
        cued = candidate or self.standing_alone(inputs)
        generation = Generation(self.name, await self.client_for(cued, inputs), evolve(cued, in_foreground=False))
        constraint = _YES_OR_NO if generation.client.honours(_YES_OR_NO) else None
        limit = 1
        if not generation.prompt.can_prefill:
            limit = max(_CHAT_TOKENS + generation.prompt.thinking_allowance, generation.client.least_tokens)
        generation.prompt = generation.prompt.begun("")
        with dspy.context(send_stream=None, rrs_logprobs=True):
            await generation.write(limit=limit, constraint=constraint, greedy=True)
        judged = evolve(cued, probability=_chance_of_yes(generation))
        return self.predicted(inputs, {"verdict": generation.prompt.reply}, candidate and judged)


def _chance_of_yes(generation: Generation) -> float | None:
    """The token was the likeliest, so what is not its probability is taken for the other answer's."""
    verdict = _VERDICT.match(generation.prompt.reply)
    if not verdict:
        return None
    word = verdict[1] or verdict[2]
    scores = [score for text, score in generation.logprobs if text.strip() == word]
    sure = max(0.5, math.exp(scores[-1])) if scores else 1.0
    return sure if verdict[1] else 1 - sure
