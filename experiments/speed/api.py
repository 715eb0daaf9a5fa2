"""`rrs api` beside its module called directly, on a server that answers at once; and its memory over many requests."""

import asyncio
import time

import aiohttp
import dspy
import psutil

from experiments.endpoint import served
from experiments.speed.common import spread
from experiments.speed.instant import instant_server
from rrs_program import RRSModule, connect

IN_FLIGHT, CYCLES, DRAFT = 256, 1024, 400
REQUESTS, LOOKS = 20_000, 4


async def rate(one, count, in_flight=IN_FLIGHT):
    """Calls a second."""
    numbers = iter(range(count))

    async def work():
        for number in numbers:
            await one(f"Problem {number}.")

    start = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(in_flight)))
    return count / (time.perf_counter() - start)


async def compare(url, api, repeats):
    module, lm = RRSModule(), connect(url=url)

    async def directly(problem):
        with dspy.context(lm=lm, disable_history=True, trace=None):
            if not (await module.acall(problem=problem)).answer:
                raise RuntimeError("a cycle gave no answer")

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def through(problem):
            body = {"model": "rrs", "stream": True, "messages": [{"role": "user", "content": problem}]}
            async with session.post(f"{api.url}/v1/chat/completions", json=body) as response:
                sent = await response.read()
            if not sent.endswith(b"[DONE]\n\n"):
                raise RuntimeError(f"a stream broke off: {sent[-300:]!r}")

        pairs = [[await rate(side, CYCLES) for side in (through, directly)] for _ in range(repeats + 1)][1:]
        sizes = [psutil.Process(api.process.pid).memory_info().rss]
        for _ in range(LOOKS):
            await rate(through, REQUESTS // LOOKS)
            sizes.append(psutil.Process(api.process.pid).memory_info().rss)
    return pairs, sizes


def measure(options):
    with instant_server(DRAFT) as url, served("--url", url) as api:
        pairs, sizes = asyncio.run(compare(url, api, options.repeats))
    yield "{:.0f} and {:.0f} cycles a second; ratio ".format(*pairs[-1]) + spread([a / b for a, b in pairs])
    yield f"MB after each {REQUESTS // LOOKS:,} further requests: " + ", ".join(f"{size / 1e6:.0f}" for size in sizes)
