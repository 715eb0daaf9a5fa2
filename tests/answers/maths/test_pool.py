import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rrs_program.answers.maths.pool import Pool
from rrs_program.errors import RRSError

ENDLESS = "9^{9^{9^{9}}}"


@pytest.fixture(scope="module")
def pool():
    pool = Pool(1)
    yield pool
    pool.close()


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def wait_until(condition):
    while not condition():
        time.sleep(0.02)


def test_threads_get_the_same_grades(pool):
    pairs = [(f"{n}x + x", f"{n + n % 2}x") for n in range(2, 26)]
    with ThreadPoolExecutor(8) as threads:
        grades = list(threads.map(lambda pair: pool.compare(*pair, 0, 0), pairs))
    assert grades == [False, True] * 12


def test_an_endless_expression_costs_one_worker(pool):
    assert pool.compare("x + x", "2x", 0, 0)
    (first,) = pool.pids
    assert not pool.compare(ENDLESS, "5", 0, 0)
    assert state(first) == "Z"
    assert pool.compare("x + x", "2x", 0, 0)
    assert len(pool.pids - {first}) == len(pool.pids) == 1


def test_a_worker_killed_while_idle_costs_no_grade(pool):
    assert pool.compare("x + x", "2x", 0, 0)
    (pid,) = pool.pids
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: state(pid) == "Z")
    assert pool.compare("x + x", "2x", 0, 0)


def test_a_worker_that_cannot_start_is_an_error_not_a_wrong_answer(tmp_path, monkeypatch):
    (tmp_path / "sympy.py").write_text("raise ImportError('no SymPy today')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RRSError, match="no SymPy today"):
        Pool(1).compare("x + x", "2x", 0, 0)


def test_an_unguarded_script_works_and_its_worker_dies_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\n"
        "from rrs_program.answers.maths.equivalence import equivalent\n"
        "from rrs_program.answers.maths.pool import pool\n"
        "plain = [equivalent('025', '25'), equivalent('East', 'east'), not equivalent('1/2', '0.6'), not pool.pids]\n"
        "print(all(plain), equivalent('x + x', '2x'), 'sympy' in sys.modules, *pool.pids, flush=True)\n"
        "input()\n"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as parent:
        *report, pid = parent.stdout.readline().split()
        # With a second writer on its input, the worker never reads an end of file: it is as deaf as a busy one.
        with Path(f"/proc/{pid}/fd/0").open("wb"):
            parent.kill()
            wait_until(lambda: state(pid) == "Z")
    assert report == ["True", "True", "False"]
