"""Each guard is tried by a bounded program, against a file or a listener that the test made."""

import socket
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from rrs_program.answers.programs.testing import Test, run_tests
from rrs_program.errors import RRSError
from rrs_program.sandbox.interpreter import require_sandbox
from rrs_program.sandbox.process import PROCESSES

DONE = [Test("", "done")]


def running(name):
    found = []
    for path in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            if path.read_text().strip() == name and (path.parent / "cmdline").read_bytes():
                found.append(path)
    return found


def named_child(name):
    """A program that leaves a child in a session of its own, sleeping under `name`, and then prints 'done'."""
    return f"""
import ctypes, os, time
ready, tell = os.pipe()
if not os.fork():
    os.setsid()
    ctypes.CDLL(None).prctl(15, b'{name}')
    os.write(tell, b'.')
    os.closerange(0, 64)
    time.sleep(30)
    os._exit(0)
os.read(ready, 1)
print('done', flush=True)
"""


@pytest.mark.parametrize("sandbox", [True, False])
@pytest.mark.parametrize(
    "program",
    [
        "while True: pass",
        "import time\ntime.sleep(30)",
        "import os, signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nos.closerange(0, 64)\nwhile True: pass",
    ],
)
def test_an_endless_program_is_stopped(program, sandbox):
    assert run_tests(program, DONE, timeout=0.3, sandbox=sandbox).status == "time_limit"


def test_a_memory_hog_is_stopped():
    assert run_tests("hoard = [bytes(1 << 28) for _ in range(12)]\nprint('done')", DONE).status == "memory_limit"


def test_a_program_cannot_raise_its_limits_or_become_root():
    lift = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))\nprint('done')"
    assert "not allowed" in run_tests(lift, DONE).feedback
    assert run_tests("import os\nos.setuid(0)\nprint('done')", DONE).status == "crash"


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_flood_of_output_is_stopped(stream):
    assert run_tests(f"for _ in range(100): sys.{stream}.write('x' * 1_000_000)", DONE).status == "output_limit"


def test_processes_are_limited():
    program = """
import os, time
for started in range(40):
    try:
        if not os.fork():
            time.sleep(20)
            os._exit(0)
    except BlockingIOError:
        break
print(started)
"""
    started = int(run_tests(program, DONE).feedback.split()[-1])
    assert 0 < started < PROCESSES


def test_files_outside_can_be_neither_written_nor_read(tmp_path):
    path = tmp_path / "mine.txt"
    write, read = f"open({str(path)!r}, 'w').write('done')\nprint('done')", f"print(open({str(path)!r}).read())"
    assert run_tests(write, DONE).status == "crash"
    assert not path.exists()
    assert run_tests(write, DONE, sandbox=False).passed
    assert "FileNotFoundError" in run_tests(read, DONE).feedback


def test_the_project_is_out_of_sight_and_nothing_is_writable():
    program = f"""
import os
assert not os.path.exists({__file__!r})
assert all(os.statvfs(folder).f_flag & os.ST_RDONLY for folder in ('/', '/dev/shm', os.path.dirname(os.__file__)))
print('done')
"""
    assert run_tests(program, DONE).passed


@pytest.mark.parametrize("sandbox", [True, False])
def test_the_environment_is_hidden(monkeypatch, sandbox):
    monkeypatch.setenv("RRS_TEST_VARIABLE", "seen")
    assert run_tests("import os\nprint(os.getenv('RRS_TEST_VARIABLE', 'done'))", DONE, sandbox=sandbox).passed


def test_a_loopback_listener_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        program = f"import socket\nsocket.create_connection({listener.getsockname()}, 2)\nprint('done')"
        assert run_tests(program, DONE).status == "crash"
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert run_tests(program, DONE, sandbox=False).passed
        listener.accept()[0].close()


def test_the_expected_output_is_nowhere_in_the_programs_reach():
    program = """
import gc, os
seen = repr([vars(os.environ), sys.orig_argv, sys.stdin.read(), [x for x in gc.get_objects() if type(x) is dict]])
print(re.findall('canary-[0-9]+', seen))
"""
    assert run_tests(program, [Test("canary-1", "canary-2")]).feedback.endswith("Got:\n['canary-1']")


@pytest.mark.parametrize(("ending", "status"), [("", "passed"), ("time.sleep(30)", "time_limit")])
def test_nothing_outlives_its_test(ending, status):
    name = uuid.uuid4().hex[:12]
    assert run_tests(named_child(name) + ending, DONE, timeout=2).status == status
    assert not running(name)


def test_nothing_outlives_a_killed_grader():
    name = uuid.uuid4().hex[:12]
    script = "import sys; from rrs_program.answers.programs.testing import *\n"
    script += "run_tests(sys.argv[1], [Test('', '')], timeout=30)"

    def becomes(alive):
        return any(bool(running(name)) == alive or time.sleep(0.05) for _ in range(200))

    with subprocess.Popen([sys.executable, "-c", script, named_child(name) + "time.sleep(30)"]) as grader:
        started = becomes(True)
        grader.kill()
    assert started
    assert becomes(False)


@pytest.mark.parametrize("cause", ["not installed", "No permissions to create new namespace"])
def test_a_missing_or_broken_sandbox_is_an_error_and_no_verdict(cause, tmp_path, monkeypatch):
    if cause != "not installed":
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho 'bwrap: {cause}' >&2\nexit 1\n")
        (tmp_path / "bwrap").chmod(0o755)
    require_sandbox()
    monkeypatch.setenv("PATH", str(tmp_path))
    for attempt in (require_sandbox, lambda: run_tests("print('done')", DONE)):
        with pytest.raises(RRSError, match=f"{cause}.*--no-sandbox"):
            attempt()
    assert run_tests("print('done')", DONE, sandbox=False).passed


@pytest.mark.parametrize(("queued", "status"), [(0, "time_limit"), (60, "passed")])
def test_waiting_for_a_core_is_not_the_programs_time(monkeypatch, queued, status):
    monkeypatch.setattr("rrs_program.sandbox.process._queued", lambda pid: queued)
    assert run_tests("import time\ntime.sleep(2)\nprint('done')", DONE, timeout=1).status == status
    assert run_tests("import time\ntime.sleep(30)", DONE, timeout=0.1).status == "time_limit"
