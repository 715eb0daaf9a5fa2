"""Real servers on the CPU and on loopback, for tests and benchmarks: SGLang and its router, llama.cpp and Ollama.

As a program, this installs them and downloads their models.
"""

import json
import os
import platform
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx
from filelock import FileLock

SGLANG_CPU = Path(__file__).parents[1] / "tests" / "sglang_cpu"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THINKING_MODEL = "HuggingFaceTB/SmolLM3-3B"
UNSUPPORTED = (
    None
    if sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    else "SGLang's server runs only on Linux, on x86-64 or ARM64"
)
OLDER_SGLANG = "0.5.23"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs-tests")
_LLAMA_CPP, _OLLAMA = "llama.cpp=9222", "ollama=0.24.0"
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


@cache
def tokenizer_of(name):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def sglang_server(*flags, port=None, older=False):
    """SGLang with SmolLM2, a context of 2,048 tokens and a cache of 16,384, unless `flags` say otherwise."""
    port = port or free_port()
    command = [SGLANG_CPU / "serve", "--port", port, *flags]
    variables = {}
    if older:  # It runs on the same dependencies, and IPython.
        install = (SGLANG_CPU / "python", "-m", "uv", "pip", "install", "-q", "--target")
        folders = (
            _made(f"sglang-{OLDER_SGLANG}", lambda folder: [*install, folder, "--no-deps", f"sglang=={OLDER_SGLANG}"]),
            _made("ipython", lambda folder: [*install, folder, "ipython"]),
        )
        variables["PYTHONPATH"] = os.pathsep.join(map(str, folders))
    return _running(command, port, _is_healthy, **variables)


def llama_cpp(*flags):
    """llama.cpp with SmolLM2 and a context of 2,048 tokens."""
    port, program = free_port(), _program(_LLAMA_CPP, "llama-server")
    model = CACHE / "SmolLM2-135M-Instruct-F32.gguf"  # This build has no instructions for 16 bits.
    with FileLock(f"{model}.lock"):
        if not model.exists():
            subprocess.run([program.with_name("llama-quantize"), gguf(), f"{model}.new", "F32"], check=True)
            Path(f"{model}.new").rename(model)
    command = [program, "--model", model, "-ctk", "f32", "-ctv", "f32", "--flash-attn", "off"]
    command += ["--host", "127.0.0.1", "--port", port, "--ctx-size", 2048, "--threads", 1]
    return _running([*command, *flags], port, _is_healthy, OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")


@contextmanager
def ollama(**modelfiles):
    """Ollama with `smollm2`, and with a model on the same weights for each further Modelfile. It logs its cache."""
    with _ollama() as (server, create):
        for name, lines in ({"smollm2": ""} | modelfiles).items():
            create(name, f"FROM {gguf()}\nPARAMETER num_thread 1\n{lines}")
        yield server


def mlflow_server(database):
    port, folder = free_port(), Path(database).parent
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", f"sqlite:///{database}", "--artifacts-destination", folder / "served"]
    return _running(command, port, _is_healthy, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")


def gguf():
    """SmolLM2 as a GGUF file, which Ollama converts."""
    from huggingface_hub import snapshot_download

    path = CACHE / "SmolLM2-135M-Instruct-F16.gguf"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with _ollama() as (server, create), tempfile.TemporaryDirectory() as folder:
                weights = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"])
                for file in Path(weights).glob("*.*"):  # Ollama follows no link out of a folder.
                    shutil.copy(file, folder)
                create("converted", f"FROM {folder}")
                shown = httpx.post(f"{server.url}/api/show", content=json.dumps({"model": "converted"})).json()
                shutil.move(shown["modelfile"].partition("\nFROM ")[2].partition("\n")[0], path)
    return path


@contextmanager
def _ollama():
    port, program = free_port(), _program(_OLLAMA, "ollama")
    with tempfile.TemporaryDirectory(prefix="rrs-") as home:
        variables = {"HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_DEBUG": "1"}

        def create(name, modelfile):
            Path(home, "Modelfile").write_text(modelfile)
            subprocess.run([program, "create", name], cwd=home, env=variables, check=True, capture_output=True)

        with _running([program, "serve"], port, lambda client: client.get("/").is_success, **variables) as server:
            yield server, create


def _program(package, name):
    """From conda-forge. Each has a folder of its own, since Ollama would load llama.cpp's libraries and crash."""
    create = [sys.executable, "-P", Path(__file__).with_name("conda_forge.py"), package.replace("=", " ==") + " cpu*"]
    return _made(package.replace("=", "-"), lambda folder: [*create, folder]) / "bin" / name


def _made(name, command):
    folder = CACHE / name
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            subprocess.run(list(map(str, command(folder))), check=True)
            (folder / "complete").touch()
    return folder


def _is_healthy(client):
    return client.get("/health").is_success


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
def _running(command, port, ready, **variables):
    with tempfile.TemporaryDirectory(prefix="rrs-") as folder, Path(folder, "log").open("wb") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | variables | {"TMPDIR": folder},  # A killed server cannot tidy up its own files.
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


def fetch():
    from huggingface_hub import snapshot_download

    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(subprocess.run, [SGLANG_CPU / "python", "-c", ""], check=True),
            pool.submit(lambda: (_program(_LLAMA_CPP, "llama-server"), gguf())),
            pool.submit(snapshot_download, THINKING_MODEL, allow_patterns=["*.json", "*.jinja", "*.safetensors"]),
        ]
    for job in jobs:
        job.result()


if __name__ == "__main__":
    fetch()
