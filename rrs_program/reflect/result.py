"""What a call returns: the winner's outputs, and the record of how it won."""

import dspy

from rrs_program.reflect.join import differ
from rrs_program.reflection import Reflection
from rrs_program.writing.candidate import Candidate


class ReflectedPrediction(dspy.Prediction):
    def _repr_html_(self) -> str:
        return str(self.reflection._repr_html_())


async def result(draft: Candidate, final: Candidate) -> dspy.Prediction:
    call = draft.call
    branches = sorted(call.branches, key=lambda branch: (branch.round, branch.fork))
    first_critique = next((branch.critique for branch in branches if branch.critique), "")
    reflection = Reflection(
        initial_answer=draft.answer,
        answer=final.answer,
        critique=first_critique if final.critique is None else final.critique,
        changed=await differ(draft, final),
        _steps=tuple(sorted((step for steps in call.log for step in steps), key=lambda step: (step.round, step.fork))),
        branches=tuple(branches),
        stopped=call.stopped,
        notes=(*call.notes, *(["no phase gave a readable answer"] if not final.answered else [])),
        draft_cut_off=draft.cut_off,
        passed=final.passed,
        answered=final.answered,
        draft_answered=draft.answered,
    )
    return ReflectedPrediction(**(final.values or dict.fromkeys(call.task.outputs)), reflection=reflection)
