"""A user's program with `RRSModule.auto` inside. `auto-2` holds a digest of its code, so it must not change."""

import dspy

from rrs_program import RRSModule

PROBLEMS = [dspy.Example(problem="What is 1 + 1?", gold="2")]
EXAMPLES = [dspy.Example(question="What is 1 + 1?", total=2).with_inputs("question")]


class Sums(dspy.Module):
    def __init__(self):
        super().__init__()
        self.add = RRSModule.auto("question -> total: int", budget=400, shares=(0.7, 0.1, 0.2))

    def forward(self, question):
        return dspy.Prediction(total=self.add(question=question).total)
