"""Let several programs share the replies to identical requests.

Methods are paired by running each as it would run alone, under one `Replay`: the draft that they all ask for is
generated once. A `Replay` filled from a stored run is how a resume, or a compile, regenerates nothing.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import dspy

from rrs_program.engines.base import Completion
from rrs_program.engines.templates.template import NOW
from rrs_program.errors import RRSError
from rrs_program.transcript import Step


class Refused(RRSError):
    """The replay may make no new request."""


class Replay:
    """The replies for one sample of one problem. Use it on one event loop."""

    def __init__(
        self,
        name: str,
        known: dict[str, Completion] | None = None,
        keep: Callable[[Step, Completion], None] | None = None,
        date: datetime | None = None,
        may_ask: Callable[[], bool] = lambda: True,
    ):
        self.name, self.known, self.keep, self.date = name, known or {}, keep, date
        self.may_ask = may_ask
        self.refused = False
        """Whether any request was. A program may have swallowed the error, and answered with less."""
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._failures: dict[str, Exception] = {}

    async def get(self, key: str, make: Callable[[], Awaitable[tuple[Step, Completion]]]) -> Completion:
        earlier = self._failures.get(key)
        async with self._locks[key]:
            if key not in self.known:
                # Those who waited for a request share its failure; whoever comes later tries afresh.
                failure = self._failures.get(key)
                if failure is not None and failure is not earlier:
                    raise failure
                if not self.may_ask():
                    self.refused = True
                    raise Refused("the run has reached its limit of cost")
                try:
                    step, completion = await make()
                except Exception as error:
                    self._failures[key] = error
                    raise
                if self.keep:
                    self.keep(step, completion)
                self.known[key] = completion
        return self.known[key]

    @contextmanager
    def share(self) -> Iterator["Share"]:
        """Send the phases' requests made in this block through the replay, with its date in their prompts."""
        share, clock = Share(self), NOW.set(self.date or NOW.get())
        try:
            with dspy.context(rrs_share=share):
                yield share
        finally:
            NOW.reset(clock)


@dataclass
class Share:
    """One program's use of a replay."""

    replay: Replay
    logs: list[list[Step]] = field(default_factory=list)
    """Its steps, a list for each phase."""
    generated: int = 0
    """The tokens of the requests that it was the first to make."""
    calls: Counter[str] = field(default_factory=Counter)
    """How often it has made each request outside a phase."""


def current_share() -> Share | None:
    """None outside a run. It is among DSPy's settings, which alone follow a program into `dspy.Parallel`."""
    share: Share | None = dspy.settings.get("rrs_share")
    return share
