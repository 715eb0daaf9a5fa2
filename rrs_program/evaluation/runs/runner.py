"""Keep the server full, without evicting the prefixes that later phases need."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

import dspy
from dspy.utils.exceptions import LMError, LMTransportError

from rrs_program.engines.base import Engine
from rrs_program.errors import ServerUnavailable, changed_model
from rrs_program.evaluation.methods.catalogue import Method
from rrs_program.evaluation.runs.records import Result
from rrs_program.evaluation.runs.sample import Sample, sampled
from rrs_program.evaluation.runs.writer import Writer
from rrs_program.settings import Settings
from rrs_program.tasks import Grading

MOST_CONCURRENT = 256
_UNKNOWN_CAPACITY = 8
_PROMPT, _CUES = 384, 128  # Tokens allowed for a problem, and for the cues of a branch.


class Work(NamedTuple):
    example: dspy.Example
    sample: int
    methods: list[Method]


def default_concurrency(engine: Engine | None, settings: Settings, branches: float) -> int:
    """As many samples as fit in the KV cache, if the draft and all the branches on it use their whole share."""
    if not (engine and engine.capacity):
        return (engine and engine.slots) or _UNKNOWN_CAPACITY
    budget, draft = min(settings.budget, engine.context or settings.budget), settings.split[0]
    sample = _PROMPT + branches * _CUES + budget * (draft + branches * (1 - draft))
    return max(1, min(engine.slots or MOST_CONCURRENT, int(engine.capacity // sample)))


class Runner:
    def __init__(self, lm: dspy.BaseLM, writer: Writer, grading: Grading, seed: int | None, concurrency: int):
        self.lm, self.writer, self.grading, self.seed, self.concurrency = lm, writer, grading, seed, concurrency
        self._failed = self._unreachable = 0
        self.needs_logprobs = False
        """Whether any method does. Then all ask for them, since any may be the first to ask for the shared draft."""
        self.stopped = False
        """Whether the limit of cost has left work undone."""

    async def run(self, work: Iterable[Work], done: Callable[[Result], None]) -> None:
        """A sample keeps its place from its draft to its last revision, so later phases never wait for new drafts."""
        places = asyncio.Semaphore(self.concurrency)
        recorder = self.writer.recorder
        # Under a limit of cost, a sample keeps its place while it is graded, since a metric may make requests too.
        backlog = asyncio.Semaphore(self.concurrency if recorder.max_cost else 2 * self.concurrency + 16)

        async def one(item: Work) -> None:
            unit = (item.example.benchmark, item.example.id, item.sample)
            sample = Sample(item.example, item.sample, recorder.replay(unit), self.grading)
            length = self.writer.run.info.thinking_lengths.get(item.example.benchmark, 0)
            # DSPy's history and trace would hold every transcript in memory.
            lm = sampled(self.lm, item.example, item.sample, self.seed)
            with dspy.context(lm=lm, disable_history=True, trace=None, rrs_logprobs=self.needs_logprobs):
                results = await sample.answer_all(item.methods, length)
            places.release()
            refused = sample.replay.refused
            if not refused and not any(map(changed_model, sample.errors)):
                judging = recorder.metric_replay(unit)
                with dspy.context(lm=dspy.settings.lm or self.lm):  # A metric may be a judge.
                    await sample.grade(results, judging)
                refused = judging.refused
            if changed := next(filter(None, map(changed_model, sample.errors)), None):
                raise changed
            if refused:  # Its replies so far are stored, and it is finished on resuming.
                self.stopped = True
            else:
                for _, result in results:
                    self.writer.add(result)
                    done(result)
            backlog.release()
            self._watch(sample.errors)

        try:
            async with asyncio.TaskGroup() as group:
                for item in work:
                    await backlog.acquire()
                    await places.acquire()
                    if self.stopped:
                        break
                    group.create_task(one(item))
        except ExceptionGroup as errors:
            error: Exception = errors
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from error.__cause__

    def _watch(self, errors: list[Exception]) -> None:
        """End the run when sample after sample fails, each having been retried."""
        failures = [error for error in errors if isinstance(error, LMError)]
        self._failed = self._failed + 1 if failures else 0
        self._unreachable = self._unreachable + 1 if any(isinstance(e, LMTransportError) for e in failures) else 0
        if self._unreachable >= 2 or self._failed >= 6:
            raise ServerUnavailable(f"the server keeps failing: {failures[0].message}")
