"""The client's CPU time for a cycle, beside a program of three stock predictors."""

import asyncio
import time
from statistics import median

import dspy

from experiments.speed.common import spread
from experiments.speed.instant import instant_server
from rrs_program import RRSModule, connect

IN_FLIGHT, CYCLES = 256, 512


class Stock(dspy.Module):
    def __init__(self):
        self.draft = dspy.Predict("problem -> draft")
        self.critique = dspy.Predict("problem, draft -> critique")
        self.revise = dspy.Predict("problem, draft, critique -> answer")

    async def aforward(self, problem):
        draft = (await self.draft.acall(problem=problem)).draft
        critique = (await self.critique.acall(problem=problem, draft=draft)).critique
        return await self.revise.acall(problem=problem, draft=draft, critique=critique)


async def milliseconds(program, lm, cycles):
    places = asyncio.Semaphore(IN_FLIGHT)

    async def one(number):
        async with places:
            if not (await program.acall(problem=f"Problem {number}.")).answer:
                raise RuntimeError("a cycle gave no answer")

    start = time.process_time()
    with dspy.context(lm=lm, disable_history=True, trace=None):
        await asyncio.gather(*map(one, range(cycles)))
    return 1000 * (time.process_time() - start) / cycles


def measure(options):
    with instant_server(8000) as url:
        ours = RRSModule(budget=16000), connect(url=url)
        theirs = Stock(), dspy.LM("hosted_vllm/m", api_base=f"{url}/v1", api_key="none", cache=False)

        async def both():
            for side in (ours, theirs):
                await milliseconds(*side, 8)
            return [[await milliseconds(*side, CYCLES) for side in (ours, theirs)] for _ in range(options.repeats)]

        pairs = asyncio.run(both())
    typical = (median(side) for side in zip(*pairs, strict=True))
    yield "RRS {:.1f} ms a cycle, stock {:.1f} ms; ratio ".format(*typical) + spread([a / b for a, b in pairs])
