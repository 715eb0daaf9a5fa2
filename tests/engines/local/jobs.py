"""Make jobs, and run them on an engine."""

import asyncio

import torch

from rrs_program import background
from rrs_program.engines.base import Job
from rrs_program.engines.templates.template import Turn, pack

ENDLESS = {"ignore_eos": True}


def job(ids, max_tokens=8, **settings):
    return Job("", ids if isinstance(ids, bytes) else pack(ids), max_tokens, **{"temperature": 0} | settings)


def noise(length, seed=0):
    return torch.randint(100, 40000, (length,), generator=torch.Generator().manual_seed(seed)).tolist()


def chat(engine, text):
    return engine.template.encode(engine.template.render([Turn("user", text)]))


async def snapshots(engine, job):
    return [completion async for completion in engine.generate(job)]


def together(engine, *jobs):
    async def run():
        results = await asyncio.gather(*(snapshots(engine, job) for job in jobs), return_exceptions=True)
        return [result if isinstance(result, Exception) else result[-1] for result in results]

    return background.run(run())


def alone(engine, job):
    return background.run(snapshots(engine, job))[-1]
