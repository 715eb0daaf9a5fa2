"""OpenMP workers that are dismissed really end."""

import sys
import time

import psutil
import pytest
import torch

from rrs_program.engines.local.openmp import dismiss_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only GNU's runtime needs it")


def threads():
    return {thread.id for thread in psutil.Process().threads()}


def gone(find):
    deadline = time.monotonic() + 10
    while find() and time.monotonic() < deadline:
        time.sleep(0.01)
    return not find()


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_workers_end_and_come_back(two_threads):
    dismiss_workers()
    for _ in range(2):
        before = threads()
        assert torch.ones(1 << 20).sum() == 1 << 20
        workers = threads() - before
        dismiss_workers()
        assert workers and gone(lambda workers=workers: workers & threads())
