"""One sample of one problem: every method answers it from the same draft, and each answer is graded."""

import asyncio
from functools import partial
from hashlib import blake2b
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from rrs_program.engines import background
from rrs_program.engines.client import derive
from rrs_program.errors import RRSError
from rrs_program.evaluation.grading import grade, metric
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.runs.records import Result, StepRecord
from rrs_program.reflection import Reflection
from rrs_program.tasks import Grade, Rules, task_for_kind
from rrs_program.transcript import Step, as_text
from rrs_program.writing.replay import Replay


def sampled(lm: dspy.BaseLM, example: dspy.Example, sample: int, seed: int | None) -> dspy.BaseLM:
    """The LM for one sample. The run's own store stands in for DSPy's cache, which would give all samples one reply."""
    seed = None if seed is None else derive(seed, example.benchmark, example.id, sample)
    return lm.copy(cache=False, seed=seed)


def sample_config(program: dspy.Module) -> dict[str, Any]:
    """The arguments that do what `sampled` does for phases with a model of their own. Use it inside the sample."""
    if not any(predictor.lm for predictor in program.predictors()):
        return {}
    return {"config": {"cache": False, "seed": dspy.settings.lm.kwargs.get("seed")}}


class Sample:
    def __init__(self, example: dspy.Example, number: int, replay: Replay, rules: Rules):
        self.example, self.number, self.replay, self.rules = example, number, replay, rules
        self.errors: list[Exception] = []
        self._task = task_for_kind(example.kind)
        self._verifier = self._task.verifier(example, rules)

    async def answer(self, method: Method, thinking_length: int) -> Result:
        """The method's result, not yet graded."""
        result = Result(
            benchmark=self.example.benchmark,
            problem_id=self.example.id,
            sample=self.number,
            method=method.name,
            variant=method.variant,
        )
        program = method.prepared(self._task, thinking_length, self._verifier)
        prediction = None
        with self.replay.share() as share, dspy.track_usage() as usage:
            try:
                # Nothing but the problem's text goes in.
                if method.own and hasattr(type(program), "forward"):  # A subclass may override only that.
                    prediction = await background.in_thread(partial(program, problem=self.example.problem))
                else:
                    config = {} if method.own else sample_config(program)
                    prediction = await program.acall(problem=self.example.problem, **config)
            except AdapterParseError:
                result.notes = ["the model's reply could not be parsed"]  # The model's own failure: no answer.
            except (LMError, RRSError) as error:
                self._fail(result, error)
        reflection = getattr(prediction, "reflection", None)
        steps = [step for log in share.logs for step in log]
        if isinstance(reflection, Reflection):
            _describe(result, reflection, method.reflects)
            if failed := [branch.error for branch in reflection.branches if branch.error]:
                # A vote with some missing is another vote.
                self._fail(result, RRSError(f"a branch failed: {failed[0]}"))
        if method.own:
            used = sum(total.get("completion_tokens") or 0 for total in usage.get_total_tokens().values())
            result.untraced_tokens = max(0, used - share.generated)
        if prediction is not None and result.status == "ok":
            if method.own and "answer" not in prediction:
                raise RRSError(f"the method {method.name} must return a prediction with an `answer`")
            result.answer = as_text(prediction.answer if method.own else prediction.reflection.answer)
        _count(result, sorted(steps, key=lambda step: (step.round, step.fork)))
        return result

    async def grade(self, results: list[tuple[Method, Result]]) -> None:
        def work() -> None:
            grades: dict[tuple[str | None, bool], Grade] = {}
            for method, result in results:
                try:
                    if result.status == "ok":
                        grade_result(result, self.example, self.rules, method.reflects, method.own, grades)
                except RRSError as error:
                    self._fail(result, error)

        await background.in_thread(work)

    def _fail(self, result: Result, error: Exception) -> None:
        self.errors.append(error)
        result.status, result.correct, result.error = "error", None, " ".join(str(error).split())[:1000]

    async def answer_all(self, methods: list[Method], thinking_length: int) -> list[tuple[Method, Result]]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.answer(method, thinking_length)) for method in methods]
        return [(method, task.result()) for method, task in zip(methods, tasks, strict=True)]


def grade_answer(example: dspy.Example, answer: str | None, rules: Rules, whole_reply: bool = False) -> Grade:
    """A user's method may give a whole reply, from which the answer must first be taken."""
    if whole_reply and answer:
        right = metric(example, dspy.Prediction(answer=answer), tolerance=rules.tolerance, sandbox=rules.sandbox)
        return Grade(right, "correct" if right else "wrong_answer")
    return grade(example, answer, tolerance=rules.tolerance, sandbox=rules.sandbox)


def grade_result(
    result: Result,
    example: dspy.Example,
    rules: Rules,
    reflects: bool,
    own: bool,
    grades: dict[tuple[str | None, bool], Grade],
) -> None:
    """`grades` remembers the problem's answers, since most methods give the same."""
    whole_reply = own and not reflects
    for answer in {result.answer, result.initial_answer} if reflects else {result.answer}:
        if (answer, whole_reply) not in grades:
            grades[answer, whole_reply] = grade_answer(example, answer, rules, whole_reply)
    final = grades[result.answer, whole_reply]
    result.correct, result.grade = final.correct, final.verdict
    result.initial_correct = grades[result.initial_answer, whole_reply].correct if reflects else None


def _describe(result: Result, reflection: Reflection, reflects: bool) -> None:
    result.stopped, result.notes = reflection.stopped, list(reflection.notes)
    result.draft_cut_off = reflection.draft_cut_off
    if reflects:
        result.initial_answer = as_text(reflection.initial_answer)
        result.critique_sound = reflection.branches[0].sound if reflection.branches else None


def _count(result: Result, steps: list[Step]) -> None:
    result.steps = [
        StepRecord(characters=len(step.text), **{k: v for k, v in vars(step).items() if k in StepRecord.model_fields})
        for step in steps
    ]
    result.tokens = sum(step.completion_tokens for step in steps) + result.untraced_tokens
    ended = [step.finish_reason for step in steps if not step.forced and step.finish_reason != "aborted"]
    result.finish_reason = "error" if result.status == "error" else ended[-1] if ended else "stop"
    if steps:
        draft = "".join(step.text for step in steps if step.phase == "initial" and not step.fork)
        result.draft_digest = blake2b(draft.encode(), digest_size=8).hexdigest()
