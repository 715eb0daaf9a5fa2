"""`evaluate`, beside a bare async client that sends the same requests."""

import asyncio
import time

import aiohttp

from experiments.speed.common import evaluated, flush, spread
from rrs_program import connect, load_problems
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.templates.template import unpack


def measure(options):
    lm = connect(url=options.url)
    template = engine_of(lm).template
    concurrency = max(1, options.problems // 2)
    evaluated(lm, options, limit=2)  # Imports, and the grader's worker.
    ratios, rates = [], []
    for _ in range(options.repeats):
        flush(options.url)
        ours, results = evaluated(lm, options, concurrency=concurrency)
        results.sort(key=order)
        chains = [[(unpack(template.encode(s.cue)), s.completion_tokens) for s in steps] for steps in results]
        flush(options.url)
        start = time.perf_counter()
        asyncio.run(bare(options.url, chains, concurrency, options.seed))
        ratios.append((time.perf_counter() - start) / ours)
        rates.append(sum(tokens for chain in chains for _, tokens in chain) / ours)
    yield f"evaluate over the bare client: {spread(ratios)}, at about {sum(rates) / len(rates):.0f} tokens/s"


def order(steps):
    """Both clients start the problems in the same order."""
    return next(n for n, example in enumerate(load_problems("practice")) if example.problem in steps[0].cue)


async def bare(url, chains, concurrency, seed):
    """The same cues, and as many tokens after each, on its own outputs."""
    places = asyncio.Semaphore(concurrency)

    async def follow(session, chain):
        ids = []
        async with places:
            for cue, tokens in chain:
                sampling = {"max_new_tokens": tokens, "ignore_eos": True, "temperature": 0.6, "top_p": 0.95}
                sampling |= {} if seed is None else {"sampling_seed": seed}
                ids += cue
                async with session.post(
                    f"{url}/generate", json={"input_ids": ids, "sampling_params": sampling}
                ) as reply:
                    ids += (await reply.json())["output_ids"]

    connector, timeout = aiohttp.TCPConnector(limit=0, keepalive_timeout=4), aiohttp.ClientTimeout()
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        await asyncio.gather(*(follow(session, chain) for chain in chains))
