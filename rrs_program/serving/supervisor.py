"""Run the workers and the router from start to stop."""

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from http.client import HTTPException
from pathlib import Path
from typing import NoReturn
from urllib.request import ProxyHandler, Request, build_opener

from rrs_program.engines.servers.seeds import SEEDS_IGNORED, ignores_seeds
from rrs_program.errors import EngineError, InputError
from rrs_program.serving import environment, gpus, ports
from rrs_program.serving.commands import LOOPBACK, Commands
from rrs_program.serving.flags import Flags
from rrs_program.serving.process import Process

_POLL_SECONDS = 0.2
_STOP_SECONDS = 15
_Say = Callable[[str], None]


def serve(
    model: str,
    *,
    host: str,
    port: int,
    workers: int,
    python: str | None,
    sglang_flags: Sequence[str],
    say: _Say,
    ready: _Say,
) -> NoReturn:
    """Serve until an interrupt, or until nothing is left to serve with. `ready` is given the URL."""
    flags = Flags(sglang_flags)
    flags.check(workers)
    on_gpus = flags.device == "cuda"
    devices: Sequence[str | None] = gpus.assign(workers, flags.gpus) if on_gpus else [None] * workers
    host, _ = ports.claim(host, port)
    if not python and not on_gpus:
        raise InputError(f"--device {flags.device} needs --python, for an SGLang that is built for that device")
    if not python:
        environment.check_machine(gpus.unmet_needs(devices))
    api_key = flags.api_key or os.environ.get("RRS_API_KEY")
    for warning in flags.warnings():
        say(f"Warning: {warning}")
    if not api_key and not ports.is_loopback(host):
        say("Warning: anyone who can reach this machine can use the server. Set RRS_API_KEY to require a key.")
    interpreter = environment.given_python(python) if python else environment.own_python(say)
    logs = environment.cache_folder() / "logs" / f"serve-{port}"
    logs.mkdir(mode=0o700, parents=True, exist_ok=True)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rrs-serve-")))
        commands = Commands(interpreter, model, flags, api_key, scratch)
        fleet = _Fleet(stack, api_key, logs)
        say(f"Starting {model}. A first start downloads it and builds kernels. The logs are in {logs}")
        try:
            metrics_port, *worker_ports = ports.claim(host, port, workers + 1)[1]
            places = [(LOOPBACK, each) for each in worker_ports] if workers > 1 else [(host, port)]
            for number, (place, device) in enumerate(zip(places, devices, strict=True), 1):
                variables = commands.environment(place[1], device)
                fleet.start(f"worker {number}", ports.url(*place), commands.worker(*place), variables)
            for worker in fleet.running:
                fleet.wait(f"{worker.url}/health")
            for warning in fleet.cautions():
                say(f"Warning: {warning}")
            router = None
            if workers > 1:
                command = commands.router(ports.bracketed(host), port, metrics_port, [w.url for w in fleet.running])
                router = fleet.start("router", ports.url(host, port), command, commands.environment(port))
                fleet.wait(f"{router.url}/readiness", lambda body: json.loads(body)["healthy_workers"] == workers)
            ready(ports.url(host, port))
            fleet.watch(router, say)
        finally:
            fleet.stop()


class _Fleet:
    def __init__(self, stack: ExitStack, api_key: str | None, logs: Path):
        self._stack, self._logs = stack, logs
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._opener = build_opener(ProxyHandler({}))  # The servers are on this machine, whatever http_proxy says.
        self.running: list[Process] = []

    def start(self, name: str, url: str, command: list[str], variables: dict[str, str]) -> Process:
        process = Process(name, url, command, variables, self._logs / f"{name.replace(' ', '-')}.log")
        self._stack.callback(process.kill)  # This runs even if a second interrupt cuts `stop` short.
        self.running.append(process)
        return process

    def wait(self, url: str, accept: Callable[[bytes], bool] = lambda body: True) -> None:
        """Wait with no deadline, since a large model may take hours to download."""
        while True:
            for process in self.running:
                if not process.is_alive():
                    raise EngineError(f"SGLang's {process.name} did not start: {process.cause()}")
            with suppress(OSError, HTTPException):
                if accept(self._request(url)):
                    return
            time.sleep(_POLL_SECONDS)

    def cautions(self) -> Iterator[str]:
        """What the first worker's version means for its users."""
        with suppress(OSError, HTTPException, ValueError, KeyError):
            info = json.loads(self._request(f"{self.running[0].url}/get_server_info"))
            if (version := info["version"]) not in environment.VERSIONS:
                yield f"RRS is tested with SGLang {' and '.join(environment.VERSIONS)}, not with {version}."
            if ignores_seeds(version, info.get("enable_deterministic_inference")):
                yield f"This server {SEEDS_IGNORED}"

    def watch(self, router: Process | None, say: _Say) -> NoReturn:
        while True:
            time.sleep(_POLL_SECONDS)
            for process in [process for process in self.running if not process.is_alive()]:
                self.running.remove(process)
                left = len(self.running) - 1
                if router is None or process is router or not left:
                    raise EngineError(f"SGLang's {process.name} stopped: {process.cause()}")
                self._withdraw(router, process)
                say(f"SGLang's {process.name} stopped: {process.cause()}. Still serving, with {left} left.")

    def _withdraw(self, router: Process, worker: Process) -> None:
        """The router's own health checks take minutes to notice, and remain in force should this fail."""
        with suppress(OSError, HTTPException):
            for known in json.loads(self._request(f"{router.url}/workers"))["workers"]:
                if known["url"] == worker.url:
                    self._request(f"{router.url}/workers/{known['id']}", "DELETE")

    def _request(self, url: str, method: str = "GET") -> bytes:
        with self._opener.open(Request(url, headers=self._headers, method=method), timeout=30) as reply:
            return reply.read()

    def stop(self) -> None:
        for process in self.running:
            process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while any(process.is_alive() for process in self.running) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
