"""The branches of one round, which run at once inside the total budget. Strategies open and collect them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Self

from dspy.utils.exceptions import LMError

from rrs_program.reflect.findings import remarks_on
from rrs_program.reflection import Branch
from rrs_program.transcript import Step
from rrs_program.writing.candidate import Candidate

if TYPE_CHECKING:
    from rrs_program.module import RRSModule

logger = logging.getLogger(__name__)


class Branches:
    """Leaving its `async with` aborts those that still run."""

    def __init__(self, module: "RRSModule", standing: Candidate, round: int):
        self.module, self.standing, self.round, self.call = module, standing, round, standing.call
        self.running: dict[asyncio.Future[Candidate], tuple[int, int]] = {}
        """Each with its fork's number and its allowance."""
        self.finished: dict[int, Candidate] = {}
        self.failures: list[LMError] = []
        self.opened = 0
        self._earlier = len(self.call.log)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: Any) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)
        if self.failures and not self.finished and not error:
            raise self.failures[0]

    def reflect(self, count: int) -> int:
        """Criticise and revise the standing candidate on up to `count` forks."""
        return self.open(self.module.branch, self.standing, count)

    def draft(self, count: int) -> int:
        """Start up to `count` fresh drafts. With less room than the first took, one would only be cut off."""
        first = sum(step.completion_tokens for step in self.call.log[0])
        return self.open(self.module.initial.extend, self.call.start(), count, smallest=first)

    def open(
        self, work: Callable[[Candidate], Awaitable[Candidate]], origin: Candidate, count: int, smallest: int = 0
    ) -> int:
        """Run `work` on forks of `origin`, as many as the total budget has room for. Returns how many."""
        # Running branches may yet spend all that they were allowed.
        promised = sum(
            allowance - sum(step.completion_tokens for step in self._steps(fork))
            for fork, allowance in self.running.values()
        )
        count, allowance = origin.budget.divide(self.call.spent + promised, count, smallest)
        for fork in range(self.opened, self.opened + count):
            forked = origin.forked(self.round, fork, allowance, remarks_on(origin, fork) if origin.phase else ())
            self.running[asyncio.ensure_future(work(forked))] = fork, allowance or 0
            self.opened += 1
        return count

    async def collect(self) -> list[Candidate]:
        """Wait for a branch to end, and record all that have."""
        done, _ = await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
        fresh = []
        for task in sorted(done, key=self.running.__getitem__):
            fork, _ = self.running.pop(task)
            try:
                end = self.finished[fork] = task.result()
            except LMError as error:
                self.failures.append(error)
                self.call.notes.append(f"fork {fork + 1} failed: {error}")
                self.call.branches.append(Branch(self.round, fork, "revision", error=str(error)))
            else:
                record = Branch(self.round, fork, end.phase, end.answer, end.critique or "", end.sound, end.passed)
                self.call.branches.append(record)
                self.call.candidates.append(end)
                fresh.append(end)
        return fresh

    def are_copies(self) -> bool:
        """Whether every branch wrote the same text, too often or at too great a length for chance."""
        texts = ["".join(step.text for step in self._steps(fork)) for fork in self.finished]
        if len(texts) < 2 or len(set(texts)) > 1 or not texts[0].strip() or (len(texts) < 4 and len(texts[0]) < 200):
            return False
        note = f"{len(texts)} branches wrote the same text, and count as one: does the server sample and obey seeds?"
        logger.warning("All %s", note)
        self.call.notes.append(f"all {note}")
        return True

    def _steps(self, fork: int) -> list[Step]:
        return [step for steps in self.call.log[self._earlier :] for step in steps if step.fork == fork]
