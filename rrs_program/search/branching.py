"""Run one move as a branch: give it its part of the total budget, and record how it ends."""

import asyncio
from collections.abc import Awaitable, Callable

from dspy.utils.exceptions import LMError

from rrs_program.search.account import Account, in_force
from rrs_program.search.places import Place
from rrs_program.search.record import Record
from rrs_program.transcript import evolve
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate

Work = Callable[[Candidate], Awaitable[Candidate]]
_MOST_IDLE_MOVES = 16
_MOST_IDLE_FORKS = 1024
BUDGET_SPENT = "the total budget is spent"


class Stuck(Exception):
    """A strategy goes on making moves that come to nothing."""


class Branching:
    def __init__(self, call: Call):
        self.call = call
        self.total = Account(call.settings.total_budget)
        self.record = Record()
        self.rounds = 1
        """Those among which a path's budget is divided."""
        self.explanation = ""
        """Why the strategy's present favourite wins. A further move outdates it."""
        self._running: set[asyncio.Task[object] | None] = set()
        self._idle_moves = 0

    def has_room(self, least: int = 0) -> bool:
        return in_force(self.total).room_for(1, least) == 1

    async def run(self, kind: str, work: Work, origin: Candidate, place: Place) -> Candidate:
        """Do `work` from `origin`. If that fails or has no room, the result is `origin` again, marked as skipped."""
        self.explanation = ""
        payer = in_force(self.total)
        budget = origin.budget.for_branch(payer.free, max(self.rounds, place.round + 1))
        start = evolve(
            origin, round=place.round, fork=place.fork, in_foreground=not self._running, budget=budget, log=[]
        )
        account = payer.open(max(0, budget.tokens - budget.spent))
        task = asyncio.current_task()
        self._running.add(task)
        try:
            end = await work(start)
        except LMError as error:
            if not self.record.candidates and self._running == {task}:
                raise  # There is no answer to fall back on.
            self.call.notes.append(f"fork {place.fork + 1} failed: {error}")
            self.record.add_failure(place, kind, error)
            return self.skip(origin, f"the {kind} failed")
        finally:
            self._running.discard(task)
            steps = [step for phase in start.log for step in phase]
            account.spent = sum(step.completion_tokens for step in steps)
            account.close()
        if steps:
            self._idle_moves = 0
        end = evolve(end, written=start.written + "".join(step.text for step in steps))
        self.record.add(end)
        if end.skipped:
            return self.skip(origin, end.skipped)
        return end

    def skip(self, origin: Candidate, why: str) -> Candidate:
        """A loop over moves that come to nothing might never end, so they are counted."""
        self.explanation = ""
        self._idle_moves += 1
        in_fork = in_force(self.total) is not self.total
        if self._idle_moves > (_MOST_IDLE_FORKS if in_fork else _MOST_IDLE_MOVES):
            raise Stuck(why)
        return evolve(origin, skipped=why)

    async def abort(self) -> None:
        """End the moves that a strategy has left running."""
        tasks = [task for task in self._running if task and task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.gather(*tasks, return_exceptions=True)
