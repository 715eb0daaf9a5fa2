"""The processes that compare expressions, so that one which never finishes can be lost without harm.

Workers are plain subprocesses: `multiprocessing` either forks, which is unsafe beside threads, or imports the user's
script again.
"""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress

from rrs_program.errors import RRSError

# Each worker holds its own SymPy, about 80 MB.
MAX_WORKERS = min(os.cpu_count() or 1, 8)


class _Worker:
    def __init__(self) -> None:
        if sys.platform == "win32":
            raise RRSError("comparing expressions needs Linux or macOS; on Windows, run RRS under WSL")
        # Nothing is ever written to this pipe. It closes when this process dies, and that ends the worker.
        parent_pipe, held = os.pipe()
        self._parent_pipe = os.fdopen(held, "wb", buffering=0)
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rrs_program.answers.maths.worker", str(parent_pipe)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[parent_pipe],
                # SymPy orders terms by hash, and a grade must not depend on which worker gave it.
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONHASHSEED": "0"},
                start_new_session=True,
                bufsize=0,
            )
        finally:
            os.close(parent_pipe)
        assert self.process.stdin and self.process.stdout
        self._requests, self._replies = self.process.stdin, self.process.stdout
        last_line = b"it was killed"
        for line in self._replies:
            if line == b"ready\n":
                return
            last_line = line
        self.stop()
        raise RRSError(f"the mathematics grader could not start: {last_line.decode(errors='replace').strip()}")

    def ask(self, request: object) -> bool | None:
        """The worker's reply, or None if it died first."""
        with suppress(BrokenPipeError):
            self._requests.write(json.dumps(request).encode() + b"\n")
        for line in self._replies:
            if line in (b"true\n", b"false\n"):
                return line == b"true\n"
        return None

    def close_pipes(self) -> None:
        for pipe in (self._requests, self._replies, self._parent_pipe):
            pipe.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_pipes()


class Pool:
    """Starts workers as threads need them, and drops those that die."""

    def __init__(self, size: int = MAX_WORKERS) -> None:
        self._size = size
        self._slots = threading.Semaphore(size)
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []

    def compare(self, answer: str, gold: str, relative: float, absolute: float) -> bool:
        """Whether the two are equal. A comparison that runs out of time or memory finds that they are not."""
        with self._slots:
            worker = self._take()
            reply = None
            try:
                reply = worker.ask([answer, gold, relative, absolute])
            finally:
                if reply is None:
                    self._drop(worker)
                else:
                    self._idle.append(worker)
            return bool(reply)

    @property
    def pids(self) -> set[int]:
        return {worker.process.pid for worker in list(self._workers)}

    def close(self) -> None:
        for worker in list(self._workers):
            self._drop(worker)

    def disown(self) -> None:
        """After a fork: leave the parent's workers to the parent."""
        for worker in self._workers:
            worker.close_pipes()
        self._slots, self._workers, self._idle = threading.Semaphore(self._size), set(), []

    def _take(self) -> _Worker:
        with suppress(IndexError):
            # One that was killed while idle must not cost the next answer its grade.
            while (worker := self._idle.pop()).process.poll() is not None:
                self._drop(worker)
            return worker
        worker = _Worker()
        self._workers.add(worker)
        return worker

    def _drop(self, worker: _Worker) -> None:
        self._workers.discard(worker)
        worker.stop()


pool = Pool()
atexit.register(pool.close)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=pool.disown)
