"""Run one of DSPy's optimisers within a budget of trials."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError

from rrs_program.optimize.bench import Bench, Examples, Halt
from rrs_program.optimize.proposer import UNREADABLE, Proposer, ThroughProposer
from rrs_program.optimize.scoring import Asked
from rrs_program.optimize.wording import TASK, Wording, advise, reworded
from rrs_program.signatures import wording
from rrs_program.transcript import excerpt

OF_DSPY = ("gepa", "mipro", "copro")
_BY_PROPOSER = "the proposer's wording"


class Tunable(dspy.Module):
    """A reasoning model has drafted a solution to `problem`, in one growing transcript.

    The instructions of `critique` are appended to that transcript after the marker [CRITIQUE], and ask the same model
    to examine its own draft. Those of `revise` follow the critique after [REVISE], and ask it for a corrected
    solution. Those of `program` follow the problem alone, and ask for Python that prints the answer. Those of
    `repair` follow the problem too, introduce a list of the checks that an unseen draft failed, and ask for another.
    Those of `probe` introduce a statement, to be answered with Yes or No. Those of `task` follow the user's own.
    The answer format is added separately. Good instructions fix wrong drafts and leave right ones alone.
    """

    def __init__(self, start: Wording, bench: Bench):
        super().__init__()
        self.module = start.module.deepcopy()
        self.bench = bench
        self.start = start.number
        # Optimisers pass over a compiled module, and so see only the predictors that are named here.
        self.module._compiled = True
        for name in bench.tuning.names(start.module):
            if name == TASK:
                self.task = dspy.Predict(dspy.Signature("problem -> answer", start.wording.get(TASK)))
            else:
                setattr(self, name, getattr(self.module, name))

    def forward(self, problem: str) -> dspy.Prediction:
        if self.bench.tuning.instructions:
            advise(self.module, wording(self.task.signature))
        start = list(self.bench.candidates.values())[self.start]
        prediction = self.bench.run(self.bench.candidate(self.module, start, _BY_PROPOSER), problem, self.module)
        if self.bench.tuning.instructions and dspy.settings.trace is not None:
            answer = dspy.Prediction(answer=excerpt(prediction.answer or ""))
            dspy.settings.trace.append((self.task, {"problem": excerpt(problem)}, answer))
        return prediction


@dataclass
class Optimizer:
    """The bench keeps the scores, so the result is there even if the optimiser never returns."""

    name: str
    bench: Bench
    proposer: Proposer
    trials: int
    seed: int

    def run(self, start: Wording, train: Examples, validation: Examples, log: Path) -> str:
        """Returns why it ended."""
        # The optimiser, and so the proposer, gets the problems without their answers.
        parts = [[dspy.Example(problem=e.problem).with_inputs("problem") for e in part] for part in (train, validation)]
        ended: Future[None] = Future()

        def work() -> None:
            try:
                ended.set_result(getattr(self, f"_{self.name}")(start, *parts))
            except BaseException as error:
                ended.set_exception(error)

        # The optimisers print pages of their own, and a progress bar for every evaluation.
        with (
            log.open("a", encoding="utf-8", errors="replace") as file,
            redirect_stdout(file),
            redirect_stderr(file),
            dspy.context(lm=self.proposer.lm, adapter=ThroughProposer(self.proposer), trace=[]),
        ):
            # On a thread of its own, because an interrupted optimiser first waits for all its running trials.
            thread = threading.Thread(target=copy_context().run, args=[work], daemon=True)
            thread.start()
            try:
                ended.result()
            except KeyboardInterrupt:
                self.bench.halt("interrupted")
                thread.join(5)
                raise
            except AdapterParseError:
                return UNREADABLE
            except Halt as halt:
                if self.bench.halted:
                    raise
                return str(halt)
        return "the optimizer finished"

    def _gepa(self, start: Wording, train: Examples, validation: Examples) -> None:
        dspy.GEPA(
            _with_feedback,
            max_metric_calls=self.trials,
            instruction_proposer=partial(self._propose, start),
            reflection_minibatch_size=min(len(train), 5),
            skip_perfect_score=self.bench.scorer.range[1] == 1,  # It takes any score from 1 up for perfect.
            num_threads=self.bench.threads,
            seed=self.seed,
        ).compile(Tunable(start, self.bench), trainset=train, valset=validation)

    def _propose(
        self,
        start: Wording,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        """As GEPA asks for it. GEPA's own proposer must write JSON with no help, which a small model cannot."""
        present = dict(candidate)
        if TASK in present:
            present[TASK] = wording(dspy.Signature("problem -> answer", present[TASK]))
        parent = self.bench.candidate(reworded(start.module, present), start, _BY_PROPOSER)
        texts = {}
        for name in reflective_dataset.keys() & components_to_update:
            records = reflective_dataset[name]
            cases = [(Asked(case["Inputs"], case["Generated Outputs"]), case["Feedback"]) for case in records]
            texts[name] = self.proposer.reword(name, parent.wording.get(name, ""), cases)
            self.proposer.require_patience()
        self.bench.candidate(reworded(parent.module, texts), parent, f"{_BY_PROPOSER} of {' and '.join(texts)}")
        return texts

    def _mipro(self, start: Wording, train: Examples, validation: Examples) -> None:
        passes = self.trials // len(validation)
        dspy.MIPROv2(
            _score,
            auto=None,
            num_candidates=max(2, min(12, passes // 2)),
            max_bootstrapped_demos=0,
            max_labeled_demos=0,
            num_threads=self.bench.threads,
            seed=self.seed,
        ).compile(Tunable(start, self.bench), trainset=train, valset=validation, num_trials=passes, minibatch=False)

    def _copro(self, start: Wording, train: Examples, validation: Examples) -> None:
        # At each depth COPRO tries every wording so far again. It learns from scores alone, so needs no train part.
        program = Tunable(start, self.bench)
        each = self.trials // len(validation) // len(program.predictors())
        depth = 1 if each < 6 else 2 if each < 60 else 3
        breadth = max(2, min(10, each // sum(range(depth + 1))))
        copro = dspy.COPRO(self.proposer.lm, _score, breadth=breadth, depth=depth, init_temperature=1.0)
        copro.compile(program, trainset=validation, eval_kwargs={"num_threads": self.bench.threads})


def _score(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return float(prediction.score)


def _with_feedback(gold: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    return dspy.Prediction(score=prediction.score, feedback=prediction.feedback)
