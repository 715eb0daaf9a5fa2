"""The memory of a process that calls the module 20,000 times with DSPy's default settings, history and trace on."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import dspy
import psutil

from experiments.speed.api import rate
from experiments.speed.instant import instant_server
from rrs_program import RRSModule, connect

CALLS, LOOKS, DRAFT = 20_000, 10, 3600


def serve(url):
    """The characters of a call's replies, and the resident bytes at each look."""
    dspy.configure(lm=connect(url=url))
    module, process = RRSModule(), psutil.Process()
    replies = sum(len(step.text) for step in module(problem="Problem.").reflection.steps)
    sizes = [process.memory_info().rss]
    for _ in range(LOOKS):
        asyncio.run(rate(lambda problem: module.acall(problem=problem), CALLS // LOOKS))
        sizes.append(process.memory_info().rss)
    return replies, sizes


def measure(options):
    fresh = multiprocessing.get_context("spawn")  # Memory that earlier rows have freed would hide growth.
    with instant_server(DRAFT) as url, ProcessPoolExecutor(1, fresh) as pool:
        replies, sizes = pool.submit(serve, url).result()
    yield f"{replies / 1000:.0f} kB of replies a call"
    yield f"MB after each {CALLS // LOOKS:,} further calls: " + ", ".join(f"{size / 1e6:.0f}" for size in sizes)
