"""Let several programs share the replies to identical requests.

Methods are paired by running each as it would run alone, under one `Replay`: the draft that they all ask for is
generated once. A `Replay` filled from a stored run is how a resume, or a compile, regenerates nothing.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from http import HTTPStatus

import dspy
from dspy.utils.exceptions import LMError, LMInvalidRequestError, LMUnsupportedModelError

from rrs_program.engines.base import Completion
from rrs_program.engines.templates.template import NOW
from rrs_program.errors import ModelChanged, RRSError
from rrs_program.reflection import Reflection
from rrs_program.transcript import Step


class Refused(RRSError):
    """The replay may make no new request."""


class Keeper:
    """What stores a replay's new replies. This one stores nothing, and allows any request."""

    def may_ask(self) -> bool:
        return True

    def keep(self, step: Step, completion: Completion) -> None:
        pass

    def place_of(self, lm: dspy.BaseLM) -> str:
        """What tells it from an LM of the same name at another address."""
        return ""

    def confirm(self, lm: dspy.BaseLM, served: str) -> None:
        """Raise `ModelChanged` if that LM's replies have so far named another model."""


class Replay:
    """The replies for one sample of one problem. Use `get` on one event loop."""

    def __init__(
        self,
        name: str,
        known: dict[str, Completion] | None = None,
        keeper: Keeper | None = None,
        date: datetime | None = None,
    ):
        self.name = name
        self.known = known or {}
        self.keeper = keeper or Keeper()
        self.date = date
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
                self.require_room()
                start = time.monotonic()
                try:
                    step, completion = await make()
                except Exception as error:
                    self._failures[key] = error
                    raise
                completion = replace(completion, seconds=round(time.monotonic() - start, 3))
                self.keeper.keep(step, completion)
                self.known[key] = completion
        return self.known[key]

    def require_room(self) -> None:
        if not self.keeper.may_ask():
            self.refused = True
            raise Refused("the run has reached its limit of cost")

    @contextmanager
    def share(self) -> Iterator["Share"]:
        """Send the requests made in this block through the replay, with its date in their prompts."""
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
    reflections: list[tuple[str, Reflection]] = field(default_factory=list)
    """Of each call of a wrapped predictor, with that predictor's name."""
    failure: LMError | ModelChanged | None = None
    """Of a request that might succeed another time. The program may have swallowed it."""
    _start: float = field(default_factory=time.monotonic)
    _spared: float | None = 0.0
    """The seconds that it did not wait, because a reply was there or on its way. None if an older run did not say."""

    async def get(self, key: str, make: Callable[[], Awaitable[tuple[Step, Completion]]]) -> Completion:
        asked_at = self.seconds
        with self.noting_failure():
            completion = await self.replay.get(key, make)
        now = self.seconds
        if asked_at is None or now is None or self._spared is None or completion.seconds is None:
            self._spared = None
        else:
            self._spared += max(0.0, asked_at + completion.seconds - now)
        return completion

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except (LMError, ModelChanged) as error:
            if not _is_the_requests_fault(error):
                self.failure = error
            raise

    @property
    def seconds(self) -> float | None:
        """How long the program would have taken so far, had it made every request itself."""
        return None if self._spared is None else time.monotonic() - self._start + self._spared


def _is_the_requests_fault(error: Exception) -> bool:
    """A program may well go on after a prompt that was too long, but not after an address where nothing is served."""
    if not isinstance(error, LMInvalidRequestError) or isinstance(error, LMUnsupportedModelError):
        return False
    return error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.GONE)


def current_share() -> Share | None:
    """None outside a run. It is among DSPy's settings, which alone follow a program into `dspy.Parallel`."""
    share: Share | None = dspy.settings.get("rrs_share")
    return share
