"""The engine takes the cores that other programs leave."""

import subprocess
import sys
import time

import psutil
import pytest
import torch

from rrs_program.engines.local import LocalEngine, cores
from rrs_program.engines.local.model import Model
from tests.engines.local.jobs import ENDLESS, alone, job, noise


@pytest.fixture
def others(monkeypatch):
    """A machine of 8 cores, on which each reading finds that other programs have kept `others[0]` of them busy."""
    taken, totals = [0], [cores.Reading(0, 8, 0)]

    def read():
        totals.append(cores.Reading(totals[-1].seconds + 1, 8, totals[-1].others + taken[0]))
        return totals[-1]

    monkeypatch.setattr(cores, "read", read)
    monkeypatch.setattr(cores, "_WINDOW_SECONDS", -float("inf"))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    torch.set_num_threads(4)
    yield taken
    torch.set_num_threads(1)


def test_threads_follow_the_free_cores_between_one_and_their_own_number(others):
    threads, seen = cores.Threads(), []
    for others[0] in (0, 4.2, 4.7, 8, 6, -1):
        threads.adapt()
        seen.append(torch.get_num_threads())
    assert seen == [4, 4, 3, 1, 2, 4]


@pytest.mark.model
@pytest.mark.parametrize(("variable", "expected"), [(None, 1), ("4", 4)])
def test_a_step_gives_way_unless_the_user_has_set_the_threads(tiny, others, monkeypatch, variable, expected):
    seen, forward = set(), Model.forward
    monkeypatch.setattr(Model, "forward", lambda *given: seen.add(torch.get_num_threads()) or forward(*given))
    if variable:
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
    others[0] = 7
    alone(LocalEngine(tiny), job(noise(5), 2, extra=ENDLESS))
    assert seen == {expected} and torch.get_num_threads() == 4


def test_a_reading_counts_the_work_of_another_process():
    before = cores.read()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        while psutil.Process(process.pid).cpu_times().user < 0.3:
            time.sleep(0.05)
        process.kill()
    assert cores.read().others - before.others > 0.15
