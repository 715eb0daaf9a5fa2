"""Run on no more threads than other programs leave cores.

An operator ends when its slowest thread does. So one thread that shares its core holds up all the others, hundreds of
times a step, and fewer threads are faster.
"""

import os
import time
from typing import NamedTuple

import psutil
import torch

_WINDOW_SECONDS = 0.25  # The system counts CPU time in hundredths of a second.


class Reading(NamedTuple):
    seconds: float
    cores: int
    """Those that this process may run on."""
    others: float
    """The CPU seconds that other processes have had of them."""


def read() -> Reading:
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        cores = [core for number, core in enumerate(cores) if number in allowed]
    busy = sum(core.user + core.system for core in cores)  # Without `nice` time: such programs make way.
    return Reading(time.monotonic(), len(cores), busy - time.process_time())


class Threads:
    """torch's threads, for the one thread that calls `adapt`."""

    def __init__(self) -> None:
        self._most = torch.get_num_threads()
        self._wanted = self._most
        self._last = read()

    def adapt(self) -> None:
        if time.monotonic() - self._last.seconds >= _WINDOW_SECONDS:
            now = read()
            taken = (now.others - self._last.others) / (now.seconds - self._last.seconds)
            self._wanted = min(self._most, max(1, now.cores - round(taken)))
            self._last = now
        _use(self._wanted)

    def restore(self) -> None:
        """torch hands its latest number on to the program's new threads."""
        _use(self._most)


def _use(threads: int) -> None:
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)
