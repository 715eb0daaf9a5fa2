"""AlphaOne works from the mean thinking length of a model on a benchmark."""

import asyncio
from collections import defaultdict
from statistics import mean

import dspy

from rrs_program.evaluation.methods.catalogue import build_methods
from rrs_program.evaluation.runs.runner import Runner
from rrs_program.evaluation.runs.sample import Sample, sampled
from rrs_program.settings import Settings
from rrs_program.transcript import split_thought

_PROBLEMS = 10


async def calibrate(runner: Runner, examples: list[dspy.Example], settings: Settings) -> None:
    """Measure each benchmark's mean thinking length. The drafts are stored, so `base` reuses them."""
    writer = runner.writer
    base = build_methods(["base"], (), settings.model_dump(include={"budget", "shares", "system"}))[0][0]
    places = asyncio.Semaphore(runner.concurrency)

    async def thinking(example: dspy.Example) -> float:
        sample = Sample(example, 0, writer.recorder.replay((example.benchmark, example.id, 0)), runner.grading)
        async with places:
            with dspy.context(lm=sampled(runner.lm, example, 0, runner.seed), disable_history=True, trace=None):
                result = await sample.answer(base, 0)
        if sample.errors:
            raise sample.errors[0]
        text = "".join(sample.replay.known[step.key].text for step in result.steps if not step.forced)
        return result.tokens * len(split_thought(text, True)[0]) / max(1, len(text))

    by_benchmark = defaultdict(list)
    for example in examples:
        by_benchmark[example.benchmark].append(example)
    for benchmark, group in by_benchmark.items():
        if benchmark not in writer.run.info.thinking_lengths:
            lengths = await asyncio.gather(*map(thinking, group[:_PROBLEMS]))
            writer.run.info.thinking_lengths[benchmark] = max(1, round(mean(lengths)))
            writer.run.save_info()
