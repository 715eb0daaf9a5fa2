"""Decoding at batch 1 beside busy processes, relative to an idle machine."""

import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from experiments.speed.bench import loaded
from experiments.speed.common import spread
from rrs_program.engines.base import Job

OTHERS, TOKENS = (1, 4), 40


@contextmanager
def busy(count: int) -> Iterator[None]:
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        time.sleep(1)  # The machine is in use before the call comes.
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def measure(options: Namespace) -> Iterator[str]:
    bench = loaded()
    job = Job("", bench.prompt("Describe a harbour at dawn."), TOKENS, seed=0, extra={"ignore_eos": True})
    with bench.guessing(False):
        text = bench.timed(job).completions[0].text
        for others in OTHERS:
            ratios = []
            for _ in range(options.repeats):
                idle = bench.timed(job)
                with busy(others):
                    beside = bench.timed(job)
                assert beside.completions[0].text == text
                ratios.append(beside.rate / idle.rate)
            yield f"beside {others}: {spread(ratios)}; idle, {idle.rate:.1f} tokens/s"
            with busy(others), patch.object(bench.scheduler, "_threads", None):
                stubborn = bench.timed(Job("", job.ids, TOKENS // 4, extra=job.extra))
            yield f"  with a thread for every core: {stubborn.rate / idle.rate:.3f}"
