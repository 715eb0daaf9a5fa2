"""Moves that run at once, inside the total budget."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Self

from rrs_program.search.account import OF_FORK, Account, in_force
from rrs_program.search.misuse import require_candidate, require_move
from rrs_program.writing.candidate import Candidate

Move = Callable[[], Awaitable[Candidate]]


class _Fork(NamedTuple):
    number: int
    account: Account


class Forks:
    """For a strategy that acts as each fork ends. Leaving the block aborts those that still run.

    async with search.forks() as forks:
        forks.start(search.draft, 3)
        first, *_ = await forks.collect()
    """

    def __init__(self, total: Account):
        self._total = total
        self.started = 0
        self._running: dict[asyncio.Task[Candidate], _Fork] = {}
        self._ended: dict[int, Candidate] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        for task in self._running:
            task.cancel()
        try:
            await asyncio.gather(*self._running, return_exceptions=True)
        finally:
            for fork in self._running.values():
                fork.account.close()
            self._running.clear()

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def ended(self) -> list[Candidate]:
        """What has been collected, in the order in which it was started."""
        return [self._ended[number] for number in sorted(self._ended)]

    def start(self, move: Move, count: int = 1, *, least: int = 0) -> int:
        """Start up to `count` forks, as many as can have `least` tokens of the total budget. Returns how many."""
        require_move(move)
        payer = in_force(self._total)
        count = payer.room_for(max(0, count), least)
        for account in payer.divide(count):
            task = asyncio.create_task(self._run(move, account))
            self._running[task] = _Fork(self.started, account)
            self.started += 1
        return count

    async def collect(self) -> list[Candidate]:
        """Wait for a fork to end. Returns all that have ended since the last time."""
        if not self._running:
            return []
        await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        done = [task for task in self._running if task.done()]
        for task in done:
            fork = self._running.pop(task)
            fork.account.close()
            self._ended[fork.number] = task.result()
        return [task.result() for task in done]

    async def _run(self, move: Move, account: Account) -> Candidate:
        OF_FORK.set((self._total, account))
        end = await move()
        require_candidate(end, "a fork must return a candidate")
        return end
