"""One long reply as several requests, each of which finds the last in the server's cache."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

from rrs_program.engines.base import TAIL, Completion, Job
from rrs_program.engines.templates.template import Template, unpack
from rrs_program.transcript import begun_length

_LATER_INTERVAL = 16
"""Who has read a whole leg as it came no longer waits for each token."""
_PENALTIES = ("frequency_penalty", "presence_penalty", "repetition_penalty")
Send = Callable[[Job, bytes, int], AsyncGenerator[Completion, None]]
"""Takes the job, the prompt's ids, and the most tokens to write."""


def can_be_split(job: Job) -> bool:
    """A second request would start the grammar afresh, and forget which tokens the penalties are for."""
    return not job.constraint and not any(job.extra.get(name) for name in _PENALTIES)


async def in_legs(job: Job, size: int, send: Send, template: Template) -> AsyncGenerator[Completion, None]:
    done = Completion()
    while True:
        left = job.max_tokens - done.completion_tokens
        # The server would miss a stop string that an earlier leg has begun. So RRS then looks after each token.
        tokens = 1 if begun_length(done.text, job.stop) else min(left, size)
        async with aclosing(send(job, job.ids + done.ids, tokens)) as parts:
            async for part in parts:
                if not part.finish_reason:
                    yield _joined(done, part, job, template, has_ended=False)
        done = _joined(done, part, job, template, has_ended=True)
        if done.finish_reason != "length" or tokens == left or part.completion_tokens < tokens:
            yield done
            return
        if not begun_length(done.text, job.stop):
            yield replace(done, finish_reason=None)
        job = replace(job, interval=max(job.interval or 0, _LATER_INTERVAL))


def _joined(done: Completion, part: Completion, job: Job, template: Template, has_ended: bool) -> Completion:
    if not done.ids:
        return part
    ids = done.ids + part.ids
    joined = replace(
        done,
        text=done.text + part.text,
        ids=ids,
        completion_tokens=done.completion_tokens + part.completion_tokens,
        finish_reason=part.finish_reason,
        logprobs=(done.logprobs + part.logprobs)[-TAIL:],
    )
    if has_ended or done.text.endswith("\ufffd"):  # A leg may end inside a character.
        joined = replace(joined, text=template.decode(unpack(ids)))
    stops = [stop for stop in job.stop if has_ended and stop in joined.text]
    if not stops:
        return joined
    first = min(stops, key=joined.text.index)
    return replace(joined, text=joined.text.partition(first)[0], finish_reason="stop", stopped_on=first)
