"""Real SGLang servers and routers on the CPU and on loopback, for tests and benchmarks."""

import os
import platform
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

SGLANG_CPU = Path(__file__).parent / "sglang_cpu"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THINKING_MODEL = "HuggingFaceTB/SmolLM3-3B"
UNSUPPORTED = (
    None
    if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    else "SGLang's server runs only on Linux, on x86-64 or ARM64"
)
_START_SECONDS = 1200  # The first start installs SGLang and downloads the model.


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    log: Path

    def kill(self):
        """SIGKILL the server and all its children, as a crash of its machine would."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def tail(self):
        return "\n".join(self.log.read_text(errors="replace").splitlines()[-40:])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def sglang_server(*flags, port=None):
    """SGLang with SmolLM2, a context of 2,048 tokens and a cache of 16,384, unless `flags` say otherwise."""
    port = port or free_port()
    command = [SGLANG_CPU / "serve", "--port", port, *flags]
    return _running(command, port, lambda client: client.get("/health").is_success)


def router(worker_urls, *flags):
    """SGLang's router, ready once it has taken on every worker."""
    port = free_port()
    command = [
        *(SGLANG_CPU / "python", "-m", "sglang_router.launch_router", "--host", "127.0.0.1", "--port", port),
        *("--prometheus-host", "127.0.0.1", "--prometheus-port", free_port(), "--worker-startup-check-interval", 1),
        *("--worker-urls", *worker_urls, *flags),
    ]
    return _running(
        command, port, lambda client: client.get("/readiness").json().get("healthy_workers") == len(worker_urls)
    )


@contextmanager
def _running(command, port, ready):
    with tempfile.TemporaryDirectory(prefix="rrs-") as folder, Path(folder, "log").open("wb") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | {"TMPDIR": folder},  # A killed server cannot tidy up its own files.
            start_new_session=True,
        )
        server = Server(f"http://127.0.0.1:{port}", process, Path(log.name))
        try:
            _wait(server, ready)
            yield server
        finally:
            server.kill()


def _wait(server, ready):
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(base_url=server.url, timeout=30, trust_env=False) as client:
        # WNOWAIT leaves a dead leader unreaped, so that its group can still be killed by its id.
        while not os.waitid(os.P_PID, server.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with suppress(httpx.TransportError):
                if ready(client):
                    return
            if time.monotonic() > deadline:
                break
            time.sleep(0.3)
    raise RuntimeError(f"the server for {server.url} did not start. Its log ends:\n{server.tail()}")
