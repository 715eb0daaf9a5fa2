"""`rrs serve` with real SGLang on the CPU, and with scripts in place of the GPU's tools."""

import ipaddress
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest

from experiments import servers
from rrs_program import connect, evaluate
from rrs_program.errors import EngineError, InputError
from rrs_program.serving import environment, gpus
from rrs_program.serving.commands import Commands
from rrs_program.serving.flags import Flags
from tests.scripted import eventually

RRS = [sys.executable, "-m", "rrs_program.cli", "serve"]
KEY = "a-key-for-the-test"
needs_sglang = pytest.mark.skipif(bool(servers.UNSUPPORTED), reason=str(servers.UNSUPPORTED))


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """Keep the logs out of the user's cache, but not the CPU's SGLang and the model."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    monkeypatch.setenv("SGLANG_CPU_VENV", os.environ.get("SGLANG_CPU_VENV", str(cache / "sglang-cpu")))
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(cache / "huggingface")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "RRS_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def with_gpus(tmp_path, monkeypatch):
    def install(count, driver="580.65.06", capabilities="9.0"):
        indices = "".join(f"echo {index};" for index in range(count)) or "echo No devices were found; exit 6;"
        others = f"*uuid) echo GPU-ab1 GPU-cd2;; *cap) echo {capabilities};; *) echo {driver};;"
        script(tmp_path / "nvidia-smi", f'case "$1" in *index) {indices}; {others} esac')
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def refusal(*arguments):
    done = subprocess.run([*RRS, "--port", str(servers.free_port()), *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    *before, line = done.stderr.splitlines()
    assert all(note.startswith("Starting") for note in before)
    return line


@contextmanager
def started(*arguments):
    command = [*RRS, "--port", str(servers.free_port()), "--device", "cpu", *arguments]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


@contextmanager
def serving(*arguments):
    with started("--python", str(servers.SGLANG_CPU / "python"), "--model", servers.MODEL, *arguments) as process:
        url = line_with(process, "Serving").split()[-1]
        assert f"rrs solve --url {url}" in process.stdout.readline()
        headers = {"Authorization": f"Bearer {KEY}"}
        with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
            yield process, client


def line_with(process, words):
    seen = []
    for line in process.stdout:
        if words in line:
            return line
        seen.append(line)
    pytest.fail(f"rrs serve ended without saying {words!r}:\n{''.join(seen)}")


def listeners(process):
    family = process.children(recursive=True)
    return [(p, c.laddr) for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]


def assert_private(process, client):
    assert all(ipaddress.ip_address(address.ip).is_loopback for _, address in listeners(process))
    assert not any(KEY in " ".join(child.cmdline()) for child in process.children(recursive=True))
    no_reuse = httpx.Limits(max_keepalive_connections=0)  # The router hangs up on a request whose body it left unread.
    with httpx.Client(base_url=client.base_url, trust_env=False, limits=no_reuse) as stranger:
        assert stranger.post("/generate", json={"text": "Hello"}).status_code == 401
        assert not any(KEY in stranger.get(path).text for path in ("/get_server_info", "/workers"))


def assert_gone(family):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE  # A container's first process may never reap orphans.
        return True

    assert family
    for _ in range(300):
        if all(map(is_gone, family)):
            return
        psutil.wait_procs(family, timeout=0.1)
    pytest.fail(f"still running: {[process for process in family if not is_gone(process)]}")


def generate(client, key, length=40, tokens=1):
    body = {"input_ids": [1000 + key] * length, "sampling_params": {"max_new_tokens": tokens, "ignore_eos": True}}
    return client.post("/generate", json=body, headers={"X-SMG-Routing-Key": f"draft-{key}"})


def cached(client, key, **sizes):
    return generate(client, key, **sizes).raise_for_status().json()["meta_info"]["cached_tokens"]


@needs_sglang
@pytest.mark.server
def test_one_server_starts_privately_and_stops_on_an_interrupt(monkeypatch):
    monkeypatch.setenv("RRS_API_KEY", KEY)
    with serving("--context-length", "512") as (process, client):
        assert [cached(client, 1), cached(client, 1)] == [0, 39]
        info = client.get("/server_info").json()
        assert (info["context_length"], info["enable_cache_report"]) == (512, True)
        assert_private(process, client)
        family = process.children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
        assert_gone(family)


@needs_sglang
@pytest.mark.server
def test_two_workers_pin_keys_and_one_may_die_in_the_middle_of_a_run(monkeypatch, tmp_path):
    monkeypatch.setenv("RRS_API_KEY", KEY)
    with serving("--workers", "2") as (process, client), ThreadPoolExecutor(8) as pool:
        assert_private(process, client)
        family, keys = process.children(recursive=True), range(8)
        assert list(pool.map(lambda key: cached(client, key, tokens=4), keys)) == [0] * 8
        assert {generate(client, 0, tokens=5000).status_code for _ in range(12)} == {400}
        assert list(pool.map(lambda key: cached(client, key, length=50) >= 40, keys)) == [True] * 8

        port = httpx.URL(client.get("/workers").json()["workers"][0]["url"]).port
        victim = next(owner for owner, address in listeners(process) if address.port == port)
        its_family = victim.children(recursive=True)
        lm = connect(url=str(client.base_url), ignore_eos=True)
        run = pool.submit(evaluate, "practice", tmp_path / "run", lm=lm, limit=6, budget=32, track=False)
        transcripts = tmp_path / "run" / "transcripts.jsonl"
        eventually(lambda: transcripts.exists() and transcripts.stat().st_size)
        victim.kill()
        assert not run.done()
        # Every key is answered at once. Those of the dead worker have moved, and the others have not.
        assert set(pool.map(lambda key: cached(client, key), keys)) == {0, 39}
        assert [(row.scored, row.errors) for row in run.result().rows] == [(6, 0)] * 3
        assert "Still serving, with 1 left" in line_with(process, "stopped")
        assert_gone(its_family)

        process.terminate()
        assert process.wait() == 0
        assert_gone(family)


def test_without_a_gpu_it_names_the_alternative(with_gpus):
    with_gpus(0)
    assert re.search("no NVIDIA GPU.*leave out --url.*local engine", refusal())


def test_mistakes_are_refused_before_anything_is_installed(with_gpus, tmp_path):
    with_gpus(2, driver="550.54.15")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "address already in use" in refusal("--port", str(taken.getsockname()[1]))
    assert "driver 580 or later" in refusal()
    assert "needs 4 GPUs" in refusal("--workers", "2", "--tp", "2")
    assert "cannot go with --workers" in refusal("--workers", "2", "--base-gpu-id", "1")
    assert "needs --python" in refusal("--device", "cpu")
    assert "not a program" in refusal("--python", str(tmp_path / "absent"))
    assert not (tmp_path / "rrs").exists()


def test_a_failed_start_gives_its_cause_and_leaves_no_orphan(with_gpus, tmp_path, monkeypatch):
    with_gpus(4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    body = f'sleep 600 & echo $! >{tmp_path}/pid; echo "OSError: no room on $CUDA_VISIBLE_DEVICES"; exit 3'
    line = refusal("--python", script(tmp_path / "python", body))
    assert re.search(r"did not start: exit status 3.*OSError: no room on 3,1.*worker-1\.log", line)
    with suppress(psutil.NoSuchProcess):
        assert_gone([psutil.Process(int((tmp_path / "pid").read_text()))])


@pytest.mark.server
def test_the_wait_for_a_server_sends_the_key_outlasts_a_503_and_ignores_proxies(tmp_path, monkeypatch):
    (tmp_path / "worker.py").write_text(f"""
import http.server, sys
statuses = [503, 200]
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        assert self.headers["Authorization"] == "Bearer {KEY}"
        self.send_response(statuses.pop(0))
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[sys.argv.index("--port") + 1])), Health).serve_forever()
""")
    python = script(tmp_path / "python", f'exec {sys.executable} {tmp_path}/worker.py "$@"')
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("RRS_API_KEY", KEY)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with started("--python", python) as process:
            assert line_with(process, "Serving")
    assert re.findall(r'" (\d+) -', next(tmp_path.rglob("worker-1.log")).read_text()) == ["503", "200"]


@needs_sglang
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_start_takes_the_worker_too(tmp_path, number):
    os.mkfifo(tmp_path / "pid")
    with started("--python", script(tmp_path / "python", f"echo $$ >{tmp_path}/pid; exec sleep 600")) as process:
        worker = psutil.Process(int((tmp_path / "pid").read_text()))
        process.send_signal(number)
        assert_gone([worker])


@pytest.mark.parametrize(
    ("visible", "workers", "words", "expected"),
    [
        (None, 2, [], ["0", "1"]),
        (None, 2, ["--tp", "2"], ["0,1", "2,3"]),
        (None, 2, ["--tensor-parallel-size=2", "--pp-size", "2"], ["0,1,2,3", "4,5,6,7"]),
        (None, 2, ["--tp-size", "2", "--dp", "2", "--enable-dp-attention"], ["0,1", "2,3"]),
        ("6, 2,GPU-ab,5", 2, ["--tp", "2"], ["6,2", "GPU-ab,5"]),
        ("4,5,-1,6", 1, [], ["4,5"]),
    ],
)
def test_each_worker_gets_its_own_gpus(with_gpus, monkeypatch, visible, workers, words, expected):
    with_gpus(8)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.assign(workers, Flags(words).gpus) == expected


def test_hidden_gpus_do_not_count(with_gpus, monkeypatch):
    with_gpus(2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(EngineError, match="no NVIDIA GPU"):
        gpus.assign(1, 1)


@pytest.mark.parametrize(
    ("words", "warned"),
    [
        ("--tp 2 --mem-fraction-static 0.8", False),
        ("--disable-radix-cache", True),
        ("--strip-thinking-cache", True),
        ("--enable-deterministic-inference", True),
        ("--enable-deterministic-inference --attention-backend=fa3", False),
        ("--dp 2", True),
    ],
)
def test_flags_that_defeat_the_cache_are_warned_of(words, warned):
    assert bool(Flags(words.split()).warnings()) == warned


def test_a_bad_number_is_a_clear_error():
    with pytest.raises(InputError, match="--tp"):
        Flags(["--tp", "two"])


def test_a_server_of_several_machines_keeps_its_network(tmp_path):
    def variables(*words):
        return Commands(tmp_path / "python", "model", Flags(words), None, tmp_path).environment(1)

    assert variables()["NCCL_SOCKET_IFNAME"] == "lo"
    assert not {"NCCL_SOCKET_IFNAME", "SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE"} & variables("--nnodes", "2").keys()


def test_the_environment_is_installed_once_and_again_after_a_failure(tmp_path, monkeypatch):
    calls, broken = tmp_path / "calls", tmp_path / "broken"
    body = f"""echo "$*" >>{calls}
for last; do :; done
case "$*" in *venv*) mkdir -p "$last/bin"; cp "$0" "$last/bin/python";; *sglang==*) test ! -e {broken};; esac"""
    monkeypatch.setattr(sys, "executable", script(tmp_path / "python", body))
    said = []
    broken.touch()
    with pytest.raises(EngineError, match="could not be installed"):
        environment.own_python(said.append)
    broken.unlink()
    assert environment.own_python(said.append) == environment.own_python(said.append)
    assert len(said) == 2
    assert re.findall(r"sglang==(\S+)", calls.read_text()) == ["1.0.1", "0.5.23", "1.0.1"]


@pytest.mark.parametrize(("version", "is_own"), [((3, 12, 1), True), ((3, 13, 0), False), ((3, 14, 0), False)])
def test_the_environment_is_built_on_a_python_that_has_wheels(tmp_path, monkeypatch, version, is_own):
    commands = []
    monkeypatch.setattr(environment, "sys", SimpleNamespace(version_info=version, executable="own"))
    monkeypatch.setattr(environment, "_run", lambda *words: commands.append(words) or True)
    (tmp_path / "sglang").mkdir()
    environment._make_environment(tmp_path / "sglang")
    assert commands[-1][-2] == ("own" if is_own else ">=3.11,<3.13")


@pytest.mark.parametrize(("visible", "is_named"), [("1", False), ("0,1", True), ("GPU-ab", True), ("GPU-cd", False)])
def test_a_gpu_that_is_too_old_is_named_if_it_would_be_used(with_gpus, visible, is_named):
    with_gpus(2, capabilities="7.0 7.5")
    assert gpus.unmet_needs([visible]) == ["compute capability 7.5 or more, and GPU 0 has 7.0"] * is_named


@pytest.mark.parametrize(
    ("release", "libc", "tools", "words"),
    [
        ("11.8", ("glibc", "2.36"), ["nvcc", "c++"], "CUDA 12 or later, and .*nvcc is release 11.8"),
        ("13.0", ("glibc", "2.31"), ["nvcc", "c++"], "glibc 2.34 or later, not glibc 2.31"),
        ("13.0", ("glibc", "2.34"), [], "nvcc, under CUDA_HOME .* on PATH; and a C.. compiler"),
        ("12.8", ("glibc", "2.34"), ["nvcc", "c++"], None),
    ],
)
def test_a_machine_that_cannot_run_sglang_is_told_why(tmp_path, monkeypatch, release, libc, tools, words):
    for tool in tools:
        script(tmp_path / tool, f"echo Cuda compilation tools, release {release}, V{release}.89")
    (tmp_path / "bin").symlink_to(tmp_path)
    for name in ("PATH", "CUDA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr("platform.libc_ver", lambda: libc)
    with pytest.raises(EngineError, match=words) if words else nullcontext():
        environment.check_machine()


def test_nothing_is_downloaded_without_the_cuda_compiler(with_gpus, tmp_path, monkeypatch):
    with_gpus(1)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert "nvcc" in refusal() and not (tmp_path / "rrs").exists()


def test_the_versions_that_are_installed_are_those_that_are_tested():
    tested = re.search(r"sglang==(\S+)", (servers.SGLANG_CPU / "requirements.txt").read_text())[1]
    assert (tested, servers.OLDER_SGLANG) == environment.VERSIONS


@pytest.mark.parametrize(("version", "words"), [("0.5.23", "ignores seeds"), ("1.2.0", "not with 1.2.0")])
def test_it_says_what_the_servers_version_means(tmp_path, version, words):
    (tmp_path / "health").touch()
    (tmp_path / "get_server_info").write_text(f'{{"version": "{version}"}}')
    body = (
        f'while [ "$1" != --port ]; do shift; done; exec {sys.executable} -m http.server -b 127.0.0.1 -d {tmp_path} $2'
    )
    with started("--python", script(tmp_path / "python", body)) as process:
        assert words in line_with(process, "Warning")
