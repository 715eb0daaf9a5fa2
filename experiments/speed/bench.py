"""SmolLM3 at 8 bits, loaded once for the rows that time what a user waits for."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

from experiments.servers import THINKING_MODEL
from rrs_program import background, connect
from rrs_program.engines.base import Completion, Engine, Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.local.attention import Span
from rrs_program.engines.local.prefixes import PrefixCache
from rrs_program.engines.templates.template import Turn


class Timed(NamedTuple):
    seconds: float
    completions: list[Completion]

    @property
    def tokens(self) -> int:
        return sum(done.completion_tokens for done in self.completions)

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


def run_together(engine: Engine, jobs: Sequence[Job]) -> Timed:
    async def one(job: Job) -> Completion:
        snapshots = [completion async for completion in engine.generate(job)]
        return snapshots[-1]

    async def together() -> list[Completion]:
        return await asyncio.gather(*map(one, jobs))

    start = time.perf_counter()
    completions = background.run(together())
    return Timed(time.perf_counter() - start, completions)


class Pass(NamedTuple):
    """One step of the model."""

    rows: int
    seconds: float


class Bench:
    def __init__(self) -> None:
        self.lm = connect(THINKING_MODEL, precision="int8", thinking=False, seed=0)
        self.engine: Any = engine_of(self.lm)
        self.scheduler = self.engine._scheduler

    def prompt(self, question: str) -> bytes:
        template = self.engine.template
        return bytes(template.encode(template.render([Turn("user", question)])))

    def forget(self) -> None:
        """Empty the cache."""
        time.sleep(0.1)  # The scheduler retires a request just after it reports it.
        capacity = self.engine.capacity
        self.scheduler._cache = PrefixCache(capacity, capacity)

    @contextmanager
    def guessing(self, is_on: bool) -> Iterator[None]:
        before = self.scheduler.speculates
        self.scheduler.speculates = is_on
        try:
            yield
        finally:
            self.scheduler.speculates = before

    @contextmanager
    def counted(self) -> Iterator[Counter[str]]:
        """The engine's work, once the block has ended."""
        counts: Counter[str] = Counter()
        with patch.object(self.scheduler, "submit", wraps=self.scheduler.submit) as submit:
            yield counts
        for (sequence,), _ in submit.call_args_list:
            counts["requests"] += 1
            counts["tokens read"] += len(sequence.prompt) - sequence.cached_tokens
            counts["tokens written"] += sequence._generated

    @contextmanager
    def profiled(self) -> Iterator[list[Pass]]:
        passes: list[Pass] = []
        forward = self.scheduler._model.forward

        def timed_forward(spans: Sequence[Span], states: Any) -> Any:
            start = time.perf_counter()
            logits = forward(spans, states)
            passes.append(Pass(sum(len(span.tokens) for span in spans), time.perf_counter() - start))
            return logits

        with patch.object(self.scheduler._model, "forward", timed_forward):
            yield passes

    def timed(self, *jobs: Job) -> Timed:
        return run_together(self.engine, jobs)


@cache
def loaded() -> Bench:
    return Bench()
