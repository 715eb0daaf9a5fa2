"""The command lines and the environment variables of a worker and of the router."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from rrs_program.serving.flags import Flags

LOOPBACK = "127.0.0.1"

ROUTER_SETTINGS = [
    # A new routing key goes to the least loaded worker and stays there. `cache_aware` moves keys to even the load.
    *("--policy", "manual", "--assignment-mode", "min_load"),
    # The default half hour is too short for 32,000 tokens on a busy worker.
    *("--request-timeout-secs", "86400"),
    # The breaker counts refused requests as failures, so a few over-long prompts would shut a sound worker out.
    "--disable-circuit-breaker",
    # The retries of a request must outlast the moment it takes to withdraw a dead worker.
    *("--retry-initial-backoff-ms", "400"),
    *("--health-check-timeout-secs", "30", "--worker-startup-check-interval", "1"),
    *("--shutdown-grace-period-secs", "1"),
]


@dataclass(frozen=True)
class Commands:
    python: Path
    model: str
    flags: Flags
    api_key: str | None
    scratch: Path
    """A folder that only this user can read, and that lasts as long as the servers."""

    def worker(self, host: str, port: int) -> list[str]:
        return [
            *(str(self.python), "-m", "sglang.launch_server", "--model-path", self.model),
            *("--host", host, "--port", str(port), "--enable-cache-report", *self._worker_key(), *self.flags.words),
        ]

    def _worker_key(self) -> list[str]:
        if not self.api_key:
            return []
        # Other users can read a command line. But SGLang takes one such file, and no value in it that starts with "-".
        if "--config" in self.flags.names or self.api_key.startswith("-"):
            return [f"--api-key={self.api_key}"]
        config = self.scratch / "key.yaml"
        if not config.exists():
            config.write_text(json.dumps({"api-key": self.api_key}))
        return ["--config", str(config)]

    def router(self, host: str, port: int, metrics_port: int, workers: list[str]) -> list[str]:
        return [
            *(str(self.python), "-m", "sglang_router.launch_router", "--host", host, "--port", str(port)),
            *("--prometheus-host", LOOPBACK, "--prometheus-port", str(metrics_port), *ROUTER_SETTINGS),
            *([f"--api-key={self.api_key}"] if self.api_key else []),
            *("--worker-urls", *workers),
        ]

    def environment(self, port: int, gpus: str | None = None) -> dict[str, str]:
        # Without this, SGLang answers SIGTERM by finishing every request first.
        defaults = {"SGLANG_FORCE_SHUTDOWN": "1", "PYTHONUNBUFFERED": "1"}
        defaults["SGLANG_RETURN_ORIGINAL_LOGPROB"] = "1"  # Otherwise the temperature inflates a confidence.
        if not self.flags.networked:
            # Whatever --host says, SGLang would find its address through an outward socket, and torch's store, Gloo
            # and NCCL would listen on other interfaces.
            defaults |= {"SGLANG_HOST_IP": LOOPBACK, "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
            if self.flags.replicas == 1:  # Each replica needs a store of its own, and there is one variable.
                defaults["SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"] = f"file://{self.scratch}/store-{port}"
        direct = ",".join(filter(None, (os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), LOOPBACK)))
        settled = {
            # SGLang builds kernels with the `ninja` of its environment.
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            "no_proxy": direct,
            "NO_PROXY": direct,
        }
        return defaults | dict(os.environ) | settled | ({"CUDA_VISIBLE_DEVICES": gpus} if gpus else {})
