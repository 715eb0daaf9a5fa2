"""Forked cycles, beside the same program written by hand in SGLang's frontend."""

import asyncio
import time

import dspy
import sglang as sgl

from experiments.speed.common import flush, spread
from rrs_program import RRSModule, connect, load_problems
from rrs_program.settings import PAPER_SHARES

FORKS = 4


@sgl.function
def by_hand(s, steps):
    """The module's cues, and as many tokens after each."""

    def follow(state, own):
        for number, step in enumerate(own):
            state += step.cue + sgl.gen(f"{step.phase}{number}", max_tokens=step.completion_tokens, ignore_eos=True)

    follow(s, [step for step in steps if step.phase == "initial"])
    s.sync()
    forks = s.fork(FORKS)
    for number, fork in enumerate(forks):
        follow(fork, [step for step in steps if step.phase != "initial" and step.fork == number])
    forks.join()


def measure(options):
    sgl.global_config.enable_precache_with_tracing = False
    lm, backend = connect(url=options.url), sgl.RuntimeEndpoint(options.url)
    module = RRSModule(budget=options.budget, shares=PAPER_SHARES, forks=FORKS)
    problems = load_problems("practice", limit=max(1, options.problems // FORKS))

    async def ours():
        with dspy.context(lm=lm):
            return await asyncio.gather(*(module.acall(problem=example.problem) for example in problems))

    asyncio.run(ours())  # Starts the worker that compares answers.
    ratios = []
    for _ in range(options.repeats):
        flush(options.url)
        start = time.perf_counter()
        results = asyncio.run(ours())
        seconds = time.perf_counter() - start
        flush(options.url)
        start = time.perf_counter()
        batch = [{"steps": result.reflection.steps} for result in results]
        states = by_hand.run_batch(batch, backend=backend, temperature=0.6, top_p=0.95)
        ratios.append(seconds / (time.perf_counter() - start))
        if errors := [state.error() for state in states if state.error()]:
            raise errors[0]
    yield f"the module's wall time over the frontend's, {len(problems)} problems, {FORKS} forks: {spread(ratios)}"
