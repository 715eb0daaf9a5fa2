"""What a call returns: the winner's outputs, and the record of how it won."""

import dspy

from rrs_program.engines import background
from rrs_program.reflect.confidence import UNKNOWN, confidence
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
    votes = [draft, *sorted(call.candidates, key=lambda candidate: (candidate.round, candidate.fork))]
    at_first = confidence(draft, [draft])
    at_last = await background.in_thread(confidence, final, votes) if call.candidates else at_first
    notes = ["no phase gave a readable answer"] if not final.answered else [UNKNOWN] if at_last is None else []
    reflection = Reflection(
        initial_answer=draft.answer,
        answer=final.answer,
        critique=first_critique if final.critique is None else final.critique,
        changed=await differ(draft, final),
        _steps=tuple(sorted((step for steps in call.log for step in steps), key=lambda step: (step.round, step.fork))),
        branches=tuple(branches),
        stopped=call.stopped,
        notes=(*call.notes, *notes),
        draft_cut_off=draft.cut_off,
        passed=final.passed,
        answered=final.answered,
        draft_answered=draft.answered,
        confidence=at_last,
        initial_confidence=at_first,
    )
    return ReflectedPrediction(**(final.values or dict.fromkeys(call.task.outputs)), reflection=reflection)
