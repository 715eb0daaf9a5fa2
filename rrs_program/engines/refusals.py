"""Go on without a grammar that an engine cannot compile. The answer is still validated when it is read."""

import logging
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from weakref import WeakKeyDictionary

from dspy import lm15

from rrs_program.engines.base import Completion, Engine, Job
from rrs_program.engines.constraint import Constraint

logger = logging.getLogger(__name__)

_REFUSED: WeakKeyDictionary[Engine, set[Constraint]] = WeakKeyDictionary()


async def generate(engine: Engine, job: Job) -> AsyncGenerator[Completion, None]:
    refused = _REFUSED.setdefault(engine, set())
    cause = ""
    if job.constraint and job.constraint not in refused:
        was_heard = False  # A second try would be spliced onto what a reader has had of the first.
        try:
            async with aclosing(engine.generate(job)) as completions:
                async for completion in completions:
                    was_heard = job.live
                    yield completion
            return
        except lm15.InvalidRequestError as error:
            if was_heard:
                raise
            cause = error.message
        except lm15.ServerError as error:
            if was_heard or not re.search(
                "schema|grammar", error.message
            ):  # Ollama reports a bad one as its own fault.
                raise
            cause = error.message
    async with aclosing(engine.generate(replace(job, constraint=None))) as completions:
        async for completion in completions:
            # The same request passes without its grammar, so that was what the engine refused.
            if cause and job.constraint and job.constraint not in refused:
                refused.add(job.constraint)
                logger.warning("An answer goes unconstrained, as its grammar was refused: %.300s", cause)
            yield completion
