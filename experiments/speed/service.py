"""The memory of a process that calls the module 20,000 times with DSPy's default settings, history and trace on."""

import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import dspy
import psutil

from experiments.speed.api import rate
from experiments.speed.instant import instant_server
from rrs_program import RRSModule, connect

CALLS, LOOKS, DRAFT, IN_FLIGHT = 20_000, 5, 3600, (16, 256)


def serve(url, in_flight):
    dspy.configure(lm=connect(url=url))
    module, process = RRSModule(), psutil.Process()
    replies = sum(len(step.text) for step in module(problem="Problem.").reflection.steps)
    looks = []
    for count in (0, *[CALLS // LOOKS] * LOOKS):
        asyncio.run(rate(lambda problem: module.acall(problem=problem), count, in_flight))
        looks.append(f"{process.memory_info().rss / 1e6:.0f} ({psutil.heap_info().heap_used / 1e6:.0f})")
    return f"{in_flight} in flight, {replies / 1000:.0f} kB of replies a call: " + ", ".join(looks)


def measure(options):
    yield f"MB resident (and in use on the C heap), at first and after each {CALLS // LOOKS:,} calls"
    fresh = multiprocessing.get_context("spawn")  # Memory that earlier rows have freed would hide growth.
    with instant_server(DRAFT) as url, ProcessPoolExecutor(len(IN_FLIGHT), fresh) as pool:
        yield from pool.map(partial(serve, url), IN_FLIGHT)
