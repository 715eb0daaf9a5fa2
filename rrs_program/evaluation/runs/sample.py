"""One sample of one problem: every method answers it from the same draft, and each answer is graded."""

import asyncio
from functools import partial
from hashlib import blake2b
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from rrs_program import background
from rrs_program.engines.client import derive
from rrs_program.errors import InputError, RRSError, RulesBroken
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.runs.grades import METRIC_ERROR, Grader, Outputs
from rrs_program.evaluation.runs.records import CheckRecord, Result, StepRecord
from rrs_program.evaluation.runs.stories import story_of
from rrs_program.reflection import Reflection
from rrs_program.tasks import Grading, MetricError, OwnTask, Values, task_of
from rrs_program.tasks.values import plain
from rrs_program.tasks.verifier import copied
from rrs_program.transcript import Step, as_text, excerpt, total_cost
from rrs_program.writing.replay import Replay

_LATER = ("critique", "revise", "program", "rewind", "repair")
_NO_SUBMIT = "ReAct failed to produce final outputs"


class _GaveUp(Exception):
    """An agent never gave its outputs. That is the model's own failure, and no error to retry."""


def sampled(lm: dspy.BaseLM, example: dspy.Example, sample: int, seed: int | None) -> dspy.BaseLM:
    """The LM for one sample."""
    return lm.copy(seed=None if seed is None else derive(seed, example.benchmark, example.id, sample))


def sample_config(program: dspy.Module) -> dict[str, Any]:
    """The arguments that do what `sampled` does for phases with a model of their own. Use it inside the sample."""
    if not any(predictor.lm for predictor in program.predictors()):
        return {}
    return {"config": {"seed": dspy.settings.lm.kwargs.get("seed")}}


class Sample:
    def __init__(self, example: dspy.Example, number: int, replay: Replay, grading: Grading):
        self.example, self.number, self.replay, self.grading = example, number, replay, grading
        self.errors: list[Exception] = []
        self._task = task_of(example)
        self._verifier = self._task.verifier(example, grading)
        self._outputs: dict[str, Outputs] = {}

    async def answer(self, method: Method, thinking_length: int) -> Result:
        """The method's result, not yet graded."""
        result = Result(
            benchmark=self.example.benchmark,
            problem_id=self.example.id,
            sample=self.number,
            method=method.name,
            variant=method.variant,
        )
        prediction = None
        # `dspy.Refine` and `BestOfN` add to the trace.
        with self.replay.share() as share, dspy.context(trace=[] if method.own else None):
            try:
                prediction = await self._ask(method, thinking_length)
            except AdapterParseError:
                result.notes = ["the model's reply could not be parsed"]  # The model's own failure: no answer.
            except (RulesBroken, _GaveUp) as error:
                result.notes = [excerpt(str(error), 500)]
            except (LMError, RRSError) as error:
                self._fail(result, error)
        result.seconds = share.seconds and round(share.seconds, 3)
        if share.failure and result.status == "ok":  # The user's code went on without, and answered with less.
            self._fail(result, share.failure)
        reflection = getattr(prediction, "reflection", None)
        if not method.reflects:
            _add_checks(result, share.reflections)
            result.stories = [story for name, each in share.reflections if (story := story_of(each, name))]
        is_of_one_stage = not method.reflects and any(reflection is own for _, own in share.reflections)
        if isinstance(reflection, Reflection) and not is_of_one_stage:
            _describe(result, reflection, method.reflects)
            if failed := [branch.error for branch in reflection.branches if branch.error]:
                # A vote with some missing is another vote.
                self._fail(result, RRSError(f"a branch failed: {failed[0]}"))
        if prediction is not None and result.status == "ok":
            self._take(result, method, prediction)
        steps = [step for log in share.logs for step in log]
        if method.whole and method.name == "base-forced" and any(step.phase in _LATER for step in steps):
            raise InputError(
                "reflection cannot be switched off in this program: it calls an RRSModule that is not among its "
                "attributes, or reaches one through a stored function or a tool"
            )
        _count(result, steps if method.whole else sorted(steps, key=lambda step: (step.round, step.fork)))
        return result

    async def _ask(self, method: Method, thinking_length: int) -> Any:
        program = method.prepared(self._task, thinking_length, self._verifier)
        inputs = copied(self._task.inputs_of(self.example))  # Nothing else of the example goes in.
        try:
            if method.own and hasattr(type(program), "forward"):  # A subclass may override only that.
                return await background.in_thread(partial(program, **inputs))
            return await program.acall(**({} if method.own else sample_config(program)) | inputs)
        except (AdapterParseError, LMError, RRSError):
            raise
        except Exception as error:
            if isinstance(error, ValueError) and str(error).startswith(_NO_SUBMIT):
                raise _GaveUp(str(error)) from error
            if not isinstance(self._task, OwnTask) and not method.whole:
                raise
            # The user's code may trip over one odd answer, which should not end a long run.
            raise RRSError(f"the program or its verifier raised {type(error).__name__}: {error}") from error

    def _take(self, result: Result, method: Method, prediction: Any) -> None:
        task = self._task
        if not isinstance(task, OwnTask):
            if method.own and "answer" not in prediction:
                raise RRSError(f"the method {method.name} must return a prediction with an `answer`")
            result.answer = as_text(prediction.answer if method.own else prediction.reflection.answer)
            return
        final: Values | None = task.predicted(prediction, self.example)
        reflection = prediction.reflection if method.reflects else None
        initial = reflection and task.values_of(reflection.initial_answer, reflection.draft_answered)
        self._outputs[result.arm] = final, initial
        result.outputs, result.initial_outputs = plain(final), plain(initial)
        result.unkept = task.altered(final or {}) or task.altered(initial or {})
        result.answer, result.initial_answer = task.text(final), task.text(initial)
        result.initial_correct = False if method.reflects else None  # So that a regrade knows, if the metric fails.

    async def grade(self, results: list[tuple[Method, Result]], replay: Replay) -> None:
        def work() -> None:
            grader = Grader(self.example, self.grading, replay)
            for method, result in results:
                try:
                    if result.status == "ok":
                        grader.mark(result, method.reflects, method.own, self._outputs.get(result.arm))
                except RRSError as error:
                    self._fail(result, error)
                    result.grade = METRIC_ERROR if isinstance(error, MetricError) else None

        await background.in_thread(work)

    def _fail(self, result: Result, error: Exception) -> None:
        self.errors.append(error)
        result.fail(error)

    async def answer_all(self, methods: list[Method], thinking_length: int) -> list[tuple[Method, Result]]:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self.answer(method, thinking_length)) for method in methods]
        return [(method, task.result()) for method, task in zip(methods, tasks, strict=True)]


def _describe(result: Result, reflection: Reflection, reflects: bool) -> None:
    result.stopped, result.notes = reflection.stopped, list(reflection.notes)
    result.draft_cut_off, result.confidence = reflection.draft_cut_off, reflection.confidence
    result.stories += filter(None, [story_of(reflection)])
    for name, final in reflection.checks.items():
        draft = reflection.initial_checks[name]
        feedback = excerpt((final if final.passed is False else draft).feedback, 500)
        result.checks[name] = CheckRecord(draft=draft.passed, final=final.passed, feedback=feedback)
    if reflects:
        result.initial_answer = as_text(reflection.initial_answer)
        result.critique_sound = reflection.branches[0].sound if reflection.branches else None


def _add_checks(result: Result, reflections: list[tuple[str, Reflection]]) -> None:
    """Those of wrapped predictors. A rule has held if it did at every call."""
    for predictor, reflection in reflections:
        for name, final in reflection.checks.items():
            draft = reflection.initial_checks[name]
            record = result.checks.setdefault(f"{predictor}: {name}", CheckRecord(draft=None, final=None))
            record.draft = _both(record.draft, draft.passed)
            record.final = _both(record.final, final.passed)
            failed = final if final.passed is False else draft
            if failed.passed is False:
                record.feedback = excerpt(failed.feedback, 500)


def _both(one: bool | None, other: bool | None) -> bool | None:
    known = [passed for passed in (one, other) if passed is not None]
    return all(known) if known else None


def _count(result: Result, steps: list[Step]) -> None:
    result.steps = [
        StepRecord(characters=len(step.text), **{k: v for k, v in vars(step).items() if k in StepRecord.model_fields})
        for step in steps
    ]
    result.tokens = sum(step.completion_tokens for step in steps)
    result.cost = total_cost(step.cost for step in steps) if steps else None
    ended = [step.finish_reason for step in steps if not step.forced and step.finish_reason != "aborted"]
    result.finish_reason = "error" if result.status == "error" else ended[-1] if ended else "stop"
    if drafts := [step.text for step in steps if step.phase in ("initial", "call") and not step.fork]:
        result.draft_digest = blake2b("".join(drafts).encode(), digest_size=8).hexdigest()
