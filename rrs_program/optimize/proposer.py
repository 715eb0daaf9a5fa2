"""The model that writes candidates. It answers through an `RRSModule`, which leads a small one into the format."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from rrs_program.engines.client import derive
from rrs_program.errors import ContextError
from rrs_program.evaluation.runs.digests import digest
from rrs_program.module import RRSModule
from rrs_program.optimize.bench import Bench, Halt
from rrs_program.optimize.scoring import Asked
from rrs_program.optimize.wording import TASK
from rrs_program.strategies import draft_only
from rrs_program.transcript import excerpt

UNREADABLE = "the proposer's replies could not be read"
PURPOSES = {
    TASK: "It follows the task's own instructions, and gives advice that keeps the model from such mistakes.",
    "initial": "It follows the problem, and tells the model how to work towards its answer.",
    "critique": "It follows the model's draft, and asks the model to look for errors in that draft.",
    "revise": "It follows the model's critique of its draft, and asks for the corrected solution.",
    "program": "It follows the problem, and asks for a Python program that prints the answer.",
    "repair": "It introduces a list of the checks that an unseen attempt failed, and asks for an answer that passes.",
    "probe": "It introduces a statement, and asks the model whether that is true. The model replies only Yes or No.",
    "pick": "It asks the model to write a sentence of a request as a call of the function that is named.",
}
_PATIENCE = 4
"""The unreadable replies in a row after which a search ends."""
_LEAST_TOKENS = 256
_TOKENS = 8192
Case = tuple[Asked, str]
"""A call of the predictor, and how its problem ended."""


class Proposal(dspy.Signature):
    """A language model is given the instruction below, and the cases show how it fared. Say in two sentences what \
went wrong. Then write a better instruction, of at most three sentences, that speaks to the model. It must suit all \
problems of this kind, so it names no detail of a case, and no format for the answer."""

    cases: str = dspy.InputField()
    purpose: str = dspy.InputField(desc="of the instruction")
    present_instruction: str = dspy.InputField()
    new_instruction: str = dspy.OutputField(max_length=1000)


class Proposer:
    """Its replies are stored with the drafts, so a search that restarts tries the same candidates."""

    def __init__(self, lm: dspy.BaseLM, bench: Bench, budget: int):
        self.lm = lm
        self.unreadable = 0
        self._bench = bench
        self._in_a_row = 0
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        # The model under test may be slow, and its context short.
        is_the_model = lm is bench.lm
        self._budget = max(budget, _LEAST_TOKENS) if is_the_model else _TOKENS
        self._characters = 400 if is_the_model else 1500

    def __deepcopy__(self, memo: dict[int, Any]) -> "Proposer":
        return self

    def reword(self, name: str, present: str, cases: Sequence[Case]) -> str:
        """Another wording for a predictor. If the reply cannot be read, the present one."""
        shown = [self._describe(number, *case) for number, case in enumerate(cases, 1)]
        inputs = {"cases": "\n\n".join(shown), "purpose": PURPOSES[name], "present_instruction": present or "(none)"}
        outputs = self.ask(Proposal, inputs)
        return str(outputs["new_instruction"]).strip() if outputs else present

    def ask(self, signature: type[dspy.Signature], inputs: dict[str, Any], **config: Any) -> dict[str, Any] | None:
        """Each time with a new sample. None if the reply cannot be read."""
        question = digest([signature.instructions, inputs])
        with self._lock:
            sample = self._asked[question]
            self._asked[question] += 1
        config["rollout_id"] = sample
        if self._bench.seed is not None:
            config["seed"] = derive(self._bench.seed, question, sample)
        module = RRSModule(signature, strategy=draft_only, budget=self._budget)
        replay = self._bench.replay_for(("proposer", question, sample))
        try:
            with dspy.context(lm=self.lm, trace=None, disable_history=True), replay.share() as share:
                prediction = self._bench.wait(module.acall(**inputs, config=config))
        except (LMError, ContextError) as error:
            raise self._bench.halt(f"the proposer failed: {error}") from error
        self._bench.count(share.generated)
        self._note(prediction.reflection.answered)
        if not prediction.reflection.answered:
            return None
        return {name: prediction[name] for name in signature.output_fields}

    def require_patience(self) -> None:
        """Left alone, GEPA spends its whole budget in silence on a proposer that cannot be read."""
        if self._in_a_row >= _PATIENCE:
            raise Halt(UNREADABLE)

    def _note(self, was_read: bool) -> None:
        with self._lock:
            self.unreadable += not was_read
            self._in_a_row = 0 if was_read else self._in_a_row + 1

    def _describe(self, number: int, asked: Asked, feedback: str) -> str:
        fields = asked.inputs | asked.outputs
        lines = [f"{name}: {excerpt(str(text), self._characters)}" for name, text in fields.items()]
        return "\n".join([f"Case {number}", *lines, feedback])


class ThroughProposer(dspy.Adapter):
    """For MIPROv2 and COPRO, which ask with signatures of their own."""

    def __init__(self, proposer: Proposer):
        super().__init__()
        self._proposer = proposer

    def __call__(
        self,
        lm: dspy.BaseLM,
        lm_kwargs: dict[str, Any],
        signature: type[dspy.Signature],
        demos: list[dict[str, Any]],
        inputs: dict[str, Any],
    ) -> list[dict[str, Any]]:
        given = {name: inputs.get(name, "") for name in signature.input_fields}
        replies = []
        for _ in range(lm_kwargs.get("n", 1)):
            replies.append(self._proposer.ask(signature, given))
            self._proposer.require_patience()
        if not any(replies):
            raise AdapterParseError(type(self).__name__, signature, "")
        return [reply for reply in replies if reply]
