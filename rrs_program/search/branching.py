"""Run one move as a branch: give it its part of the total budget, and record how it ends."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable

from dspy.utils.exceptions import LMError

from rrs_program.errors import ContextError
from rrs_program.search.account import Account, in_force
from rrs_program.search.places import Place
from rrs_program.search.record import Record
from rrs_program.transcript import evolve
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate

Work = Callable[[Candidate], Awaitable[Candidate]]
_MOST_IDLE_MOVES = 1024
_MOST_VAIN_BRANCHES = 16
"""These are the idle moves that cost something: a request that fails, or a note."""
BUDGET_SPENT = "the total budget is spent"


class Stuck(BaseException):
    """A strategy goes on making moves that come to nothing. As with a cancellation, `except Exception` lets it pass."""


class Branching:
    def __init__(self, call: Call, vet: Work):
        self.call = call
        self._vet = vet
        self.total = Account(call.settings.total_budget)
        self.record = Record()
        self.rounds = 1
        """Those among which a path's budget is divided."""
        self.explanation = ""
        """Why the strategy's present favourite wins. A further move outdates it."""
        self.explained: Candidate | None = None
        """That favourite, if it is known."""
        self._running: set[asyncio.Task[object] | None] = set()
        self._payers: Counter[Account] = Counter()
        """The moves that run, by the account that pays for them."""
        self._move_ended = asyncio.Event()
        self._idle_moves = 0
        self._vain_branches = 0

    def explain(self, why: str, favourite: Candidate | None = None) -> None:
        self.explanation = why
        self.explained = favourite

    def has_room(self, least: int = 0) -> bool:
        return in_force(self.total).room_for(1, least) == 1

    async def wait_for_room(self) -> bool:
        """As `has_room`, in turn: moves that are made at once, without forks, may not all fit the total budget."""
        payer = in_force(self.total)
        while self._payers[payer] and not self.has_room(self.call.settings.budget):
            await self._move_ended.wait()
        return self.has_room()

    async def run(self, kind: str, work: Work, origin: Candidate, place: Place) -> Candidate:
        """Do `work` from `origin`. If that fails or has no room, the result is `origin` again, marked as skipped."""
        self.explain("")
        payer = in_force(self.total)
        earlier_failures = self.record.failure_count
        budget = origin.budget.for_branch(payer.free, max(self.rounds, place.round + 1))
        start = evolve(
            origin, round=place.round, fork=place.fork, in_foreground=not self._running, budget=budget, log=[]
        )
        account = payer.open(max(0, budget.tokens - budget.spent))
        # Not kept in a variable: a cancelled task holds this frame, and that cycle would keep the tokens in memory.
        self._running.add(asyncio.current_task())
        self._payers[payer] += 1
        try:
            end = await self._vet(await work(start))
        except ContextError:
            if not self.record.candidates:
                raise
            start.note(f"the {kind} was skipped: the context is full")
            self._vain_branches += 1
            return self.skip(origin, f"the {kind} was skipped")
        except LMError as error:
            is_alone = len(self._running) == 1
            if is_alone and not self.record.candidates:
                raise  # There is no answer to fall back on.
            self.call.notes.append(f"fork {place.fork + 1} failed: {error}")
            self.record.add_failure(place, kind, error)
            if is_alone:
                self._vain_branches += 1
            return self.skip(origin, f"the {kind} failed")
        finally:
            self._running.discard(asyncio.current_task())
            steps = [step for phase in start.log for step in phase]
            account.spent = sum(step.completion_tokens for step in steps)
            account.close()
            self._payers[payer] -= 1
            self._move_ended.set()
            self._move_ended.clear()
        if steps:
            self._idle_moves = 0
            self._vain_branches = 0
            self.record.overcome(earlier_failures)
        end = evolve(end, written=start.written + "".join(step.text for step in steps))
        self.record.add(end)
        if not end.skipped:
            return end
        if payer is self.total:
            self._vain_branches += 1
        return self.skip(origin, end.skipped)

    async def pay_for(self, work: Callable[[Candidate], Awaitable[None]]) -> None:
        """Work that gives no answer, and so is no branch. It leaves at least half of the total budget."""
        payer = in_force(self.total)
        start = Candidate.start(self.call)
        budget = start.budget.for_branch(payer.free and payer.free // 2, 1)
        account = payer.open(budget.whole().phase_end)
        try:
            await work(evolve(start, budget=budget))
        finally:
            account.spent = sum(step.completion_tokens for phase in start.log for step in phase)
            account.close()

    def skip(self, origin: Candidate, why: str) -> Candidate:
        self.explain("")
        self.count_idle_move(why)
        return evolve(origin, skipped=why)

    def count_idle_move(self, why: str) -> None:
        """A loop over moves that come to nothing might never end."""
        self._idle_moves += 1
        if self._idle_moves > _MOST_IDLE_MOVES or self._vain_branches > _MOST_VAIN_BRANCHES:
            raise Stuck(why)

    async def abort(self) -> None:
        """End the moves that a strategy has left running."""
        tasks = [task for task in self._running if task and task is not asyncio.current_task()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.gather(*tasks, return_exceptions=True)
