"""Each phase by itself, with its prompt cached, with and without guessed tokens. Both must write the same text."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import dspy

from experiments.speed.bench import loaded
from rrs_program import RRSModule, load_problems
from rrs_program.engines.base import Job
from rrs_program.engines.templates.template import unpack

RUN, MOSTLY = 4, 0.9
OTHER_PHASES = 2


class Pair(NamedTuple):
    guessing: float
    plain: float
    tokens: int
    copied: int
    """The tokens that stand in a run of four that the prompt has too."""


def cycles(count: int) -> list[Job]:
    bench = loaded()
    batch = [{"problem": example.problem} for example in load_problems("practice", limit=count)]
    with dspy.context(lm=bench.lm), patch.object(bench.scheduler, "submit", wraps=bench.scheduler.submit) as submit:
        RRSModule(budget=1024).batch(batch, num_threads=count, disable_progress_bar=True, timeout=0)
    jobs = [call.args[0].job for call in submit.call_args_list]
    return sorted((job for job in jobs if not job.constraint), key=lambda job: job.ids)


def phase_of(job: Job) -> str:
    text = loaded().engine.template.decode(unpack(job.ids))
    if "[REVISE]" in text:
        return "revision"
    return "critique" if "[CRITIQUE]" in text else "draft"


def compared(job: Job) -> Pair:
    bench = loaded()
    bench.timed(replace(job, max_tokens=1))
    guessing = bench.timed(job)
    with bench.guessing(False):
        plain = bench.timed(job)
    written = plain.completions[0].ids
    assert guessing.completions[0].ids == written
    return Pair(guessing.seconds, plain.seconds, plain.tokens, copied(unpack(job.ids), unpack(written)))


def copied(prompt: list[int], written: list[int]) -> int:
    known = {tuple(prompt[at : at + RUN]) for at in range(len(prompt) - RUN + 1)}
    starts = [at for at in range(len(written)) if tuple(written[at : at + RUN]) in known]
    return len({at + step for at in starts for step in range(RUN)})


def summary(name: str, pairs: Sequence[Pair]) -> str:
    if not pairs:
        return f"{name}: none"
    total = Pair(*map(sum, zip(*pairs, strict=True)))
    rates = f"{total.tokens / total.guessing:.1f} and {total.tokens / total.plain:.1f} tokens/s"
    size = f"{len(pairs)} of them, {total.tokens} tokens, {total.copied / total.tokens:.0%} copied"
    return f"{name}: {total.plain / total.guessing:.2f} times as fast ({size}; {rates})"


def measure(options: Namespace) -> Iterator[str]:
    jobs = cycles(options.problems)
    revisions = [compared(job) for job in jobs if phase_of(job) == "revision"]
    copies = [pair for pair in revisions if pair.copied >= MOSTLY * pair.tokens]
    yield summary(f"revisions that copy {MOSTLY:.0%} or more", copies)
    yield summary("all revisions", revisions)
    for phase in ("draft", "critique"):
        chosen = [job for job in jobs if phase_of(job) == phase][:OTHER_PHASES]
        yield summary(f"{phase}s", [compared(job) for job in chosen])
