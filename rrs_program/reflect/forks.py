"""Run one round's branches at once, and join them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from dspy.utils.exceptions import LMError

from rrs_program.engines import background
from rrs_program.reflect.cycle import Cycle
from rrs_program.reflect.join import LEAD, Ballot
from rrs_program.reflection import Branch
from rrs_program.transcript import Step

logger = logging.getLogger(__name__)

Opener = Callable[[int, int | None], Awaitable[Ballot]]
"""Runs a branch, given its number and the most tokens that it may spend."""
_FEWEST_TOKENS = 8


class Round:
    def __init__(self, cycle: Cycle, standing: Ballot, number: int):
        self.cycle, self.standing, self.number = cycle, standing, number
        self.join = cycle.join(standing)
        self.running: dict[asyncio.Future[Ballot], tuple[int, int]] = {}
        self.ballots: dict[int, Ballot] = {}
        self.failures: list[LMError] = []
        self.opened = 0
        self._earlier = len(cycle.log)

    async def play(self, branch: Opener, fresh_draft: Opener) -> Ballot:
        """The answer that stands after this round."""
        try:
            winner = await (self._adapt(branch, fresh_draft) if self.cycle.settings.adaptive else self._vote(branch))
        finally:
            for task in self.running:
                task.cancel()
            await asyncio.gather(*self.running, return_exceptions=True)
        if self.failures and not self.ballots:
            raise self.failures[0]
        return winner

    async def _vote(self, branch: Opener) -> Ballot:
        """The paper's cycle, once a fork: the revisions vote."""
        forks = self.cycle.settings.forks
        if self._open(branch, forks) < forks:
            self.cycle.notes.append(f"the total budget left room for {self.opened} of {forks} forks")
        while self.running:
            await self._collect()
        ballots = [self.ballots[fork] for fork in sorted(self.ballots)][: 1 if self._copies() else None]
        decide = self.join.decide
        winner = await background.in_thread(decide, ballots) if len(ballots) > 1 else decide(ballots)
        self.cycle.stopped = "the cycle is complete"
        if winner is self.standing and self.cycle.settings.cycle != "critique-only":
            why = "passed the verifier" if self.join.groups else "gave a readable answer"
            self.cycle.stopped = f"no revision {why}, so the earlier answer stands"
        return winner

    async def _adapt(self, branch: Opener, fresh_draft: Opener) -> Ballot:
        """The standing answer has a vote too, and more are called only while the join is open."""
        settings, join = self.cycle.settings, self.join
        limit = max(settings.max_votes - 1, settings.forks)
        join.add(self.standing)
        self._open(branch, 1)
        why = "the total budget is spent"
        while self.running:
            fresh = await self._collect()
            if self._copies():
                join = self.cycle.join(self.standing)
                join.add(self.standing)
                await background.in_thread(join.add, next(iter(self.ballots.values())))
                why = "the branches are copies of each other"
                break
            for ballot in fresh:
                await background.in_thread(join.add, ballot)
            left = limit - len(self.ballots) - len(self.failures)
            if not (needed := join.needed(left)):
                why = self._settled(left)
                break
            if not self.ballots and len(self.failures) >= settings.forks:
                break
            self._open(branch, settings.forks - self.opened)
            # Branches share the draft's blind spots. Once they disagree among themselves, a fresh draft says more.
            agree = sum(any(ballot is not self.standing for ballot in group) for group in join.groups) <= 1
            count = min(needed - len(self.running), limit - self.opened)
            # A draft with less room than the first took would only be cut off, and vote for a guess.
            if agree or self._open(fresh_draft, count, sum(step.completion_tokens for step in self.cycle.log[0])) < 1:
                self._open(branch, count)
        winner = await background.in_thread(join.winner, LEAD)
        self.cycle.stopped = why + ("; the earlier answer stands" if winner is self.standing else "")
        return winner

    def _settled(self, left: int) -> str:
        if self.join.verified:
            return "a new answer passed the verifier"
        if all(ballot.source.sound and ballot.source.kind == "critique" for ballot in self.ballots.values()):
            return "the critique found nothing" if self.ballots else "every branch failed"
        first, second, *_ = [*sorted(map(len, self.join.contenders), reverse=True), 0, 0]
        return f"one answer leads by {first} votes to {second}" if left else f"the votes ran out at {first} to {second}"

    def _open(self, opener: Opener, count: int, fewest: int = 0) -> int:
        """Start up to `count` branches, each with an equal part of what the total budget has left."""
        most = None
        if (total := self.cycle.settings.total_budget) is not None and count > 0:
            # Running branches may yet spend all that they were allowed.
            promised = sum(
                most - sum(s.completion_tokens for s in self._steps(fork)) for fork, most in self.running.values()
            )
            free = total - self.cycle.spent - promised
            count = min(count, free // max(fewest, _FEWEST_TOKENS))
            most = free // max(count, 1)
        for _ in range(count):
            self.running[asyncio.ensure_future(opener(self.opened, most))] = self.opened, most or 0
            self.opened += 1
        return count

    async def _collect(self) -> list[Ballot]:
        """Wait for a branch to end, and record all that have."""
        done, _ = await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
        fresh = []
        for task in sorted(done, key=self.running.__getitem__):
            fork, _ = self.running.pop(task)
            try:
                ballot = self.ballots[fork] = task.result()
            except LMError as error:
                self.failures.append(error)
                self.cycle.notes.append(f"fork {fork + 1} failed: {error}")
                self.cycle.branches.append(Branch(self.number, fork, "revision", error=str(error)))
                continue
            path, passed = ballot.source, None if ballot.check is None else bool(ballot.check)
            critique = path.critique.text if path.critique else ""
            self.cycle.branches.append(
                Branch(self.number, fork, path.kind, ballot.answer, critique, path.sound, passed)
            )
            fresh.append(ballot)
        return fresh

    def _steps(self, fork: int) -> list[Step]:
        return [step for steps in self.cycle.log[self._earlier :] for step in steps if step.fork == fork]

    def _copies(self) -> bool:
        """Whether every branch wrote the same text, too often or at too great a length for chance."""
        texts = ["".join(step.text for step in self._steps(fork)) for fork in self.ballots]
        if len(texts) < 2 or len(set(texts)) > 1 or not texts[0].strip() or (len(texts) < 4 and len(texts[0]) < 200):
            return False
        note = (
            f"all {len(texts)} branches wrote the same text, and count as one: does the server sample and obey seeds?"
        )
        logger.warning(note[0].upper() + note[1:])
        self.cycle.notes.append(note)
        return True
