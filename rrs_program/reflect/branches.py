"""The branches of one round, which run at once inside the total budget. Strategies open and collect them."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Self

from dspy.utils.exceptions import LMError

from rrs_program.reflect.findings import remarks_on
from rrs_program.reflection import Branch
from rrs_program.transcript import Message, Step
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.phase import Phase
from rrs_program.writing.replay import SHARE

if TYPE_CHECKING:
    from rrs_program.module import RRSModule

logger = logging.getLogger(__name__)

_TOO_LONG_FOR_CHANCE = 200  # Characters.


class Branches:
    """Leaving its `async with` aborts those that still run."""

    def __init__(self, module: "RRSModule", standing: Candidate, round: int):
        self.module, self.standing, self.round, self.call = module, standing, round, standing.call
        self.running: dict[asyncio.Future[Candidate], tuple[int, int]] = {}
        """Each with its fork's number and its allowance."""
        self.finished: dict[int, Candidate] = {}
        self.failures: list[LMError] = []
        self.opened = 0
        self.is_exhausted = False
        """Whether the total budget has kept a branch from starting."""
        self._earlier = len(self.call.log)
        self._drafts_repeat = False
        self._distinct_reflections: float = math.inf
        """How many more could differ from each other."""

    async def __aenter__(self) -> Self:
        settings, module = self.call.settings, self.module
        if settings.forks > 1 or settings.adaptive or settings.evidence:
            self._drafts_repeat = await self._is_greedy(module.initial)
            if await self._is_greedy(module.revise) and await self._is_greedy(module.critique):
                self._distinct_reflections = max(1, len(set(settings.focus)))
        return self

    async def __aexit__(self, error: type[BaseException] | None, *_: Any) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)
        if self.failures and not self.finished and not error:
            if not self.standing.holds or SHARE.get():  # A run must try again, and not grade a cycle that never was.
                raise self.failures[0]
            logger.warning("Reflection failed, so the earlier answer stands: %s", self.failures[0])
            self.call.stopped = "reflection failed, so the earlier answer stands"

    def reflect(self, count: int) -> int:
        """Criticise and revise the standing candidate on up to `count` forks."""
        if count > self._distinct_reflections:
            count = int(self._distinct_reflections)
            self._note_once("further forks were left out: the model does not sample, so they would be copies")
        opened = self.open(self.module.branch, self.standing, count)
        self._distinct_reflections -= max(opened, 0)
        return opened

    def draft(self, count: int) -> int:
        """Start up to `count` fresh drafts. With less room than the first took, one would only be cut off."""
        if self._drafts_repeat:
            self._note_once("further drafts were left out: the model does not sample, so they would be copies")
            return 0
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
        wanted = count
        count, allowance = origin.budget.divide(self.call.spent + promised, wanted, smallest)
        self.is_exhausted = count < wanted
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
        if (
            len(texts) < 2
            or len(set(texts)) > 1
            or not texts[0].strip()
            or (len(texts) < 4 and len(texts[0]) < _TOO_LONG_FOR_CHANCE)
        ):
            return False
        note = f"{len(texts)} branches wrote the same text, and count as one: does the server sample and obey seeds?"
        logger.warning("All %s", note)
        self.call.notes.append(f"all {note}")
        return True

    def is_twin(self, candidate: Candidate) -> bool:
        """Whether a fresh draft is the first over again, with none before it to show that the model samples."""
        drafts = [each for each in (self.standing, *self.finished.values()) if _is_draft(each)]
        if not _is_draft(candidate) or len(drafts) < 2 or len({_written(draft) for draft in drafts}) > 1:
            return False
        # A short text may come twice by chance, so one that is known to be wrong gets another try.
        may_be_chance = len(drafts) == 2 and len(candidate.solution) < _TOO_LONG_FOR_CHANCE
        self._drafts_repeat = not (may_be_chance and candidate.passed is False)
        candidate.note("the fresh draft is a copy of the first, and has no vote")
        return True

    async def _is_greedy(self, phase: Phase) -> bool:
        return (await phase.client(self.call.overrides)).is_greedy

    def _note_once(self, note: str) -> None:
        if note not in self.call.notes:
            self.call.notes.append(note)

    def _steps(self, fork: int) -> list[Step]:
        return [step for steps in self.call.log[self._earlier :] for step in steps if step.fork == fork]


def _is_draft(candidate: Candidate) -> bool:
    return candidate.phase == "draft" and not candidate.skipped


def _written(draft: Candidate) -> Message:
    """With its thinking."""
    return draft.transcript.messages[-1]
