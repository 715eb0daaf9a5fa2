"""Start the harness under bubblewrap, and watch it until it ends or passes a limit."""

import json
import math
import os
import selectors
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from io import FileIO
from pathlib import Path

from rrs_program.errors import RRSError
from rrs_program.sandbox import harness

MEMORY = 2 << 30
PROCESSES = 16  # Threads count too.
PACKAGES = ("numpy", "sortedcontainers")  # Contest sites provide these, so models import them.
OR_UNCONFINED = ", or pass --no-sandbox to run the code unconfined, with your own rights"
_NOBODY = 65534
_STARTUP = 60.0
_LIBRARIES = ("/usr/lib", "/usr/lib64", "/usr/local/lib", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"}
# More programs than cores would only slow each other down, and multiply the memory at stake.
_CORES = threading.Semaphore(len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1)


def cannot_run(cause: str, sandbox: bool = True) -> RRSError:
    """A failure to start the program, which says nothing about the program."""
    advice = f"; mend bubblewrap{OR_UNCONFINED}"
    return RRSError(f"cannot run generated code: {cause}{advice if sandbox else ''}")


@dataclass(frozen=True)
class Execution:
    """How a program ended. `stopped` names the limit that ended it, if one did."""

    stopped: str | None
    exit_status: int
    stdout: str
    stderr: str
    returned: str


def execute(program: str, stdin: str, function: str | None, *, sandbox: bool, timeout: float, output: int) -> Execution:
    """Run `program` once, for at most `timeout` seconds and `output` bytes on any stream."""
    limits = {"RLIMIT_CORE": 0, "RLIMIT_NOFILE": 64, "RLIMIT_FSIZE": output, "RLIMIT_CPU": math.ceil(timeout) * 2 + 5}
    if sys.platform == "linux":
        limits |= {"RLIMIT_AS": MEMORY, "RLIMIT_STACK": 120 << 20}
    if sandbox:
        limits["RLIMIT_NPROC"] = PROCESSES
    job = {
        "program": program,
        "function": function,
        "limits": limits,
        "user": _NOBODY if sandbox and _is_root() else None,
        "packages": ["/packages"] if sandbox else sorted({str(folder.parent) for folder in _packages()}),
    }
    with _CORES, ExitStack() as stack:
        job_file = stack.enter_context(tempfile.TemporaryFile())
        job_file.write(json.dumps(job).encode())
        job_file.seek(0)
        channel, channel_end = _pipe(stack)
        descriptors = [job_file.fileno(), channel_end.fileno()]
        command = [str(_python()), "-sSPB", "-Xutf8", "-Wignore", "-c", _harness(), *map(str, descriptors)]
        if sandbox:
            process = _start_confined(stack, command, descriptors)
        else:
            process = _start(stack, command, descriptors, stack.enter_context(tempfile.TemporaryDirectory()))
        channel_end.close()
        stopped, stdout, stderr, report = _watch(process, channel, stdin.encode(errors="replace"), timeout, output)
    if not report.startswith(harness.READY):
        raise cannot_run(_text(stderr).strip().rpartition("\n")[2] or "the interpreter did not start", sandbox)
    return Execution(stopped, process.returncode, _text(stdout), _text(stderr), _text(report[len(harness.READY) :]))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


@cache
def _harness() -> str:
    return Path(harness.__file__).read_text(encoding="utf-8")


@cache
def _python() -> Path:
    """The interpreter behind any virtual environment, whose own folder may sit among the user's files."""
    return Path(getattr(sys, "_base_executable", sys.executable)).resolve()


@cache
def _packages() -> list[Path]:
    folders = [Path(spec.origin).parent for name in PACKAGES if (spec := find_spec(name)) and spec.origin]
    return folders + [libs for folder in folders if (libs := folder.with_suffix(".libs")).is_dir()]


@cache
def _is_root() -> bool:
    """Whether this is a root that can become another user. It has to: the kernel limits no process count of root's."""
    if sys.platform != "linux" or os.geteuid():
        return False
    ranges = [map(int, line.split()) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    return any(first <= _NOBODY < first + count for first, _, count in ranges)


@cache
def _view() -> list[str]:
    """All that the program sees: system libraries, the interpreter and `PACKAGES`, none of it writable."""
    stdlib = Path(sysconfig.get_path("stdlib")).resolve()
    own = [path for path in (_python(), stdlib.parent) if not any(map(path.is_relative_to, _LIBRARIES))]
    mounts = {path: path for path in [*map(Path, _LIBRARIES), *own] if path.exists()}
    mounts |= {Path("/packages", folder.name): folder for folder in _packages()}
    # Left to itself, bubblewrap may make a mount's parents private to root.
    parents = sorted({parent for path in mounts for parent in path.parents[:-1]})
    arguments = [word for parent in parents for word in ("--dir", parent)]
    arguments += [word for inside, outside in mounts.items() for word in ("--ro-bind", outside, inside)]
    if (installed := stdlib / "site-packages").is_dir():
        arguments += ["--tmpfs", installed, "--remount-ro", installed]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"]
    return list(map(str, arguments))


def _pipe(stack: ExitStack) -> tuple[FileIO, FileIO]:
    read, write = os.pipe()
    return stack.enter_context(FileIO(read)), stack.enter_context(FileIO(write, "w"))


def _start(stack: ExitStack, command: list[str], descriptors: list[int], folder: str) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        pass_fds=descriptors,
        cwd=folder,
        env=_ENVIRONMENT,
        start_new_session=True,
    )
    stack.enter_context(process)
    stack.callback(_kill_group, process)
    return process


def _start_confined(stack: ExitStack, command: list[str], descriptors: list[int]) -> subprocess.Popen[bytes]:
    if not (bwrap := shutil.which("bwrap")):
        raise cannot_run("bubblewrap (bwrap) is not installed")
    (info, info_end), (gate_end, gate) = _pipe(stack), _pipe(stack)
    options = ["--unshare-all", "--unshare-user", "--as-pid-1", "--die-with-parent", "--hostname", "sandbox"]
    options += ["--cap-drop", "ALL", "--info-fd", str(info_end.fileno())]
    descriptors = [*descriptors, info_end.fileno()]
    if _is_root():
        options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--userns-block-fd", str(gate_end.fileno())]
        descriptors.append(gate_end.fileno())
    process = _start(stack, [bwrap, *options, *_view(), *command], descriptors, "/")
    info_end.close()
    if description := info.readall():  # Empty when bubblewrap failed, which its standard error then explains.
        first = json.loads(description)["child-pid"]
        stack.callback(_kill_sandbox, process, first)
        if _is_root():
            try:
                for table in ("uid_map", "gid_map"):
                    Path(f"/proc/{first}/{table}").write_text(f"0 0 1\n{_NOBODY} {_NOBODY} 1\n")
            except OSError as error:
                raise cannot_run(f"root cannot hand the sandbox to another user ({error.strerror})") from error
            gate.write(b"go")
    return process


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _kill_sandbox(process: subprocess.Popen[bytes], first: int) -> None:
    """Bubblewrap ends only when the kernel has ended everything under `first`, so waiting for it leaves nothing."""
    if process.poll() is None:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.kill(first, signal.SIGKILL)
            process.wait(5)


def _queued(pid: int) -> float:
    """The most seconds that any thread under `pid` has waited for a core, where the kernel tells."""
    waits = [0.0]
    with suppress(OSError):  # A thread may end while it is read.
        for task in Path(f"/proc/{pid}/task").iterdir():
            waits.append(int((task / "schedstat").read_text().split()[1]) / 1e9)
            waits += map(_queued, map(int, (task / "children").read_text().split()))
    return max(waits)


def _watch(
    process: subprocess.Popen[bytes], channel: FileIO, stdin: bytes, timeout: float, output: int
) -> tuple[str | None, bytes, bytes, bytes]:
    """Feed the input and gather stdout, stderr and the report. `communicate` would gather a flood without bound."""
    assert process.stdin and process.stdout and process.stderr
    streams = {stream.fileno(): bytearray() for stream in (process.stdout, process.stderr, channel)}
    report, unsent = streams[channel.fileno()], memoryview(stdin)
    deadline, excused, stopped = time.monotonic() + _STARTUP, 0.0, None
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for descriptor in streams:
            selector.register(descriptor, selectors.EVENT_READ)
        while not stopped:
            ended = process.poll() is not None
            events = selector.select(0 if ended else 0.05 if selector.get_map() else 0.001)
            if ended and not events:
                break
            for key, _ in events:
                if key.fd not in streams:
                    try:
                        unsent = unsent[os.write(key.fd, unsent[: 1 << 16]) :]
                    except BrokenPipeError:  # A program need not read all its input.
                        unsent = unsent[:0]
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, 1 << 16):
                    if streams[key.fd] is report and not report:
                        deadline = time.monotonic() + timeout  # Starting up is not the program's time.
                    streams[key.fd] += chunk
                else:
                    selector.unregister(key.fd)
            if any(len(data) > output for data in streams.values()):
                stopped = "output_limit"
            elif not ended and (late := time.monotonic() - deadline) > -0.2:
                # Waiting for a core is excused, within reason, so that a busy machine fails no right program.
                # The count is taken early and kept, because it vanishes as the program ends.
                excused = max(excused, min(_queued(process.pid), 4 * timeout))
                stopped = "time_limit" if late > excused else None
    stdout, stderr, _ = streams.values()
    return stopped, bytes(stdout), bytes(stderr), bytes(report)
