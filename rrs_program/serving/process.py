"""A server's process and all its descendants, as one thing that can be watched and stopped."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_ERROR = re.compile(r"\w*(?:Error|Exception): .+|error: .+|No module named .+")


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Process:
    def __init__(self, name: str, url: str, command: Sequence[str], environment: Mapping[str, str], log: Path):
        self.name, self.url, self.log = name, url, log
        with log.open("wb") as output:
            self._leader = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                # A group of its own holds the children that it may leave behind, and a terminal's Ctrl-C misses it.
                start_new_session=True,
                # SGLang's children ask the same of it, so even a SIGKILL of RRS frees the GPUs.
                preexec_fn=_die_with_parent if sys.platform == "linux" else None,
            )
        self._killed = False

    def is_alive(self) -> bool:
        if self._leader.poll() is not None:
            self.kill()
        return not self._killed

    def terminate(self) -> None:
        self._leader.terminate()

    def kill(self) -> None:
        if not self._killed:
            with suppress(ProcessLookupError):
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._leader.wait()
            self._killed = True

    def cause(self) -> str:
        """Why it ended, as far as the end of its log says."""
        with self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - 8000))
            errors = _ERROR.findall(log.read().decode(errors="replace"))
        code = self._leader.returncode
        status = f"signal {-code}" if code < 0 else f"exit status {code}"
        return f"{status}{'; last error: ' + errors[-1][:400] if errors else ''}; its log is {self.log}"
