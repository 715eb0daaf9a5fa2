"""Moves that run at once, inside the total budget."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Self

from rrs_program.search.account import OF_FORK, Account, in_force
from rrs_program.writing.candidate import Candidate

Move = Callable[[], Awaitable[Candidate]]


class Forks:
    """For a strategy that acts as each fork ends. Leaving the block aborts those that still run.

    async with search.forks() as forks:
        forks.start(search.draft, 3)
        first, *_ = await forks.collect()
    """

    def __init__(self, total: Account):
        self._total = total
        self._running: list[asyncio.Task[Candidate]] = []
        self._accounts: dict[asyncio.Task[Candidate], Account] = {}
        self._ended: dict[asyncio.Task[Candidate], Candidate] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        for task in self._running:
            task.cancel()
        try:
            await asyncio.gather(*self._running, return_exceptions=True)
        finally:
            for task in self._running:
                self._accounts[task].close()

    @property
    def started(self) -> int:
        return len(self._accounts)

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def ended(self) -> list[Candidate]:
        """What has been collected, in the order in which it was started."""
        return [self._ended[task] for task in self._accounts if task in self._ended]

    def start(self, move: Move, count: int = 1, *, least: int = 0) -> int:
        """Start up to `count` forks, as many as can have `least` tokens of the total budget. Returns how many."""
        payer = in_force(self._total)
        count = payer.room_for(max(0, count), least)
        for account in payer.divide(count):
            task = asyncio.create_task(self._run(move, account))
            self._running.append(task)
            self._accounts[task] = account
        return count

    async def collect(self) -> list[Candidate]:
        """Wait for a fork to end. Returns all that have ended since the last time."""
        if not self._running:
            return []
        await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        done = [task for task in self._running if task.done()]
        for task in done:
            self._ended[task] = task.result()
            self._running.remove(task)
            self._accounts[task].close()
        return [self._ended[task] for task in done]

    async def _run(self, move: Move, account: Account) -> Candidate:
        OF_FORK.set((self._total, account))
        return await move()
