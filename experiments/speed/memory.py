"""The peak memory of a process that loads the 8-bit model, and decodes 8 sequences that share no prefix. Linux only."""

import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from experiments.speed.contexts import Contexts


def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def peaks():
    engine = Contexts()
    found = {"loading": peak()}
    for start, context in ((0, 500), (500, 2000)):
        engine.prefill(start, context)
        engine.spread(context, 8)
        engine.decode(context, 8, 16)
        found[f"batch 8 at {context}"] = peak()
    return found


def measure(options):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for name, size in pool.submit(peaks).result().items():
            yield f"{name}: {size / 1e9:.2f} GB"
