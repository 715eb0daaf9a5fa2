"""DSPy's optimisers on three stock predictors. They are handed the candidates, so they pay only to try them."""

from typing import Any

import dspy

from experiments.rules import sql
from rrs_program.signatures import BriefCorrection, BriefDiagnosis

Texts = dict[str, str]
"""A candidate's instructions, by the predictor's name."""
Examples = list[dspy.Example]
_THREADS = 16


class StockCycle(dspy.Module):
    def __init__(self) -> None:
        super().__init__()
        self.draft = dspy.Predict(sql.Query)
        self.critique = dspy.Predict(dspy.Signature("tables, question, draft -> critique", BriefDiagnosis.instructions))
        fields = "tables, question, draft, critique -> sql"
        self.revise = dspy.Predict(dspy.Signature(fields, BriefCorrection.instructions))

    def forward(self, **inputs: str) -> dspy.Prediction:
        draft = self.draft(**inputs).sql
        critique = self.critique(**inputs, draft=draft).critique
        return self.revise(**inputs, draft=draft, critique=critique)


def is_right(example: dspy.Example, prediction: dspy.Prediction, *traces: Any) -> bool:
    return sql.is_right(example, prediction)


def gepa(candidates: list[Texts], train: Examples, validation: Examples) -> dspy.Module:
    """It ends once it has tried each candidate."""
    waiting = list(candidates)

    def propose(candidate: Texts, reflective_dataset: Any, components_to_update: list[str]) -> Texts:
        return waiting.pop(0)

    optimizer = dspy.GEPA(
        is_right,
        max_full_evals=100,
        instruction_proposer=propose,
        component_selector="all",
        num_threads=_THREADS,
        gepa_kwargs={"stop_callbacks": [lambda state: not waiting]},
    )
    return optimizer.compile(StockCycle(), trainset=train, valset=validation)


def mipro(candidates: list[Texts], train: Examples, validation: Examples) -> dspy.Module:
    """It has one trial for each candidate, and no demonstrations."""

    class Handed(dspy.MIPROv2):
        def _bootstrap_fewshot_examples(self, *args: Any, **options: Any) -> None:
            """Even without demonstrations it would write some, for its proposer."""

        def _propose_instructions(self, program: dspy.Module, *args: Any, **options: Any) -> dict[int, list[str]]:
            choices = {}
            for number, (name, predictor) in enumerate(program.named_predictors()):
                others = [texts[name] for texts in candidates if name in texts]
                choices[number] = [predictor.signature.instructions, *others]
            return choices

    optimizer = Handed(
        is_right,
        auto=None,
        num_candidates=len(candidates) + 1,
        max_bootstrapped_demos=0,
        max_labeled_demos=0,
        num_threads=_THREADS,
        max_errors=len(validation) + 1,
    )
    parts = {"trainset": train, "valset": validation}
    return optimizer.compile(StockCycle(), **parts, num_trials=len(candidates), minibatch=False)


PEERS = {"gepa": gepa, "mipro": mipro}


def try_on_test(winner: dspy.Module, test: Examples) -> None:
    """As RRS does: the winner beside the start, unless they are the same."""
    start = StockCycle()
    if _instructions(winner) == _instructions(start):
        return
    for program in (start, winner):
        dspy.Evaluate(devset=test, metric=is_right, num_threads=_THREADS, max_errors=len(test) + 1)(program)


def _instructions(program: dspy.Module) -> list[str]:
    return [predictor.signature.instructions for predictor in program.predictors()]
