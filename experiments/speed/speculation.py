"""Each phase by itself, with its prompt cached, with and without guessed tokens. Both must write the same text."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import dspy

from experiments.speed.bench import Pass, loaded
from rrs_program import RRSModule, load_problems, rules
from rrs_program.engines.base import Job
from rrs_program.engines.templates.template import unpack
from rrs_program.strategies import cycle

RUN, MOSTLY = 4, 0.9
OTHER_PHASES = 2
LETTERS = (
    "Write a letter of about 200 words to a customer whose bicycle will be delivered two weeks late.",
    "Write a letter of about 200 words that tells the tenants of a house about repairs to its roof.",
    "Write a letter of about 200 words that thanks the volunteers of a village library.",
)
NOTICE = "Our office is closed on Monday"
"""No request asks for it, so each draft lacks it."""
STEP_SIZES = (range(1, 2), range(2, 9), range(9, 33))


class Pair(NamedTuple):
    guessing: float
    plain: float
    tokens: int
    copied: int
    """The tokens that stand in a run of four that the prompt has too."""
    passes: list[Pass]
    """Those with guessing."""


def jobs_of(module: RRSModule, batch: list[dict[str, str]]) -> list[Job]:
    bench = loaded()
    with dspy.context(lm=bench.lm), patch.object(bench.scheduler, "submit", wraps=bench.scheduler.submit) as submit:
        module.batch(batch, num_threads=len(batch), disable_progress_bar=True, timeout=0)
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
    with bench.profiled() as passes:
        guessing = bench.timed(job)
    with bench.guessing(False):
        plain = bench.timed(job)
    written = plain.completions[0].ids
    assert guessing.completions[0].ids == written
    return Pair(guessing.seconds, plain.seconds, plain.tokens, copied(unpack(job.ids), unpack(written)), passes)


def copied(prompt: list[int], written: list[int]) -> int:
    known = {tuple(prompt[at : at + RUN]) for at in range(len(prompt) - RUN + 1)}
    starts = [at for at in range(len(written)) if tuple(written[at : at + RUN]) in known]
    return len({at + step for at in starts for step in range(RUN)})


def summary(name: str, pairs: Sequence[Pair]) -> str:
    if not pairs:
        return f"{name}: none"
    tokens = sum(pair.tokens for pair in pairs)
    guessing = sum(pair.guessing for pair in pairs)
    plain = sum(pair.plain for pair in pairs)
    share = sum(pair.copied for pair in pairs) / tokens
    rates = f"{tokens / guessing:.1f} and {tokens / plain:.1f} tokens/s"
    return f"{name}: {plain / guessing:.2f} times as fast ({len(pairs)}, {tokens} tokens, {share:.0%} copied; {rates})"


def profile(pairs: Sequence[Pair]) -> Iterator[str]:
    for sizes in STEP_SIZES:
        steps = [step for pair in pairs for step in pair.passes if step.rows in sizes]
        rows = sum(step.rows for step in steps)
        seconds = sum(step.seconds for step in steps)
        yield f"  {len(steps)} steps of {sizes[0]} to {sizes[-1]} rows: {rows} rows in {seconds:.2f} s"
    yield f"  with sampling and the rest: {sum(pair.guessing for pair in pairs):.2f} s"


def revisions(kind: str, jobs: Sequence[Job]) -> Iterator[str]:
    pairs = [compared(job) for job in jobs if phase_of(job) == "revision"]
    copies = [pair for pair in pairs if pair.copied >= MOSTLY * pair.tokens]
    yield summary(f"revisions of {kind} that copy {MOSTLY:.0%} or more", copies)
    yield from profile(copies)
    yield summary(f"all revisions of {kind}", pairs)


def measure(options: Namespace) -> Iterator[str]:
    checks = [rules.includes(NOTICE)]
    writer = RRSModule("request -> response", strategy=cycle, rules=checks, on_fail="best", budget=1024)
    yield from revisions("letters", jobs_of(writer, [{"request": request} for request in LETTERS]))
    problems = [{"problem": example.problem} for example in load_problems("practice", limit=options.problems)]
    jobs = jobs_of(RRSModule(budget=1024), problems)
    yield from revisions("sums", jobs)
    for phase in ("draft", "critique"):
        chosen = [job for job in jobs if phase_of(job) == phase][:OTHER_PHASES]
        yield summary(f"{phase}s", [compared(job) for job in chosen])
