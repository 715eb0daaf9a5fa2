import gc
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import rrs_program  # Switches the libraries' calls home off, before any of them is imported.
from experiments import servers

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

# A run in a shell's background ignores SIGINT, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.setdefault("SGLANG_CPU_HALF_WEIGHTS", "1")  # See sglang_cpu/half_weights.py.
pytest_plugins = ["tests.browser"]
gc.set_threshold(50_000)  # With every library loaded, a full collection takes seconds.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "sglang_url" in item.fixturenames:  # On one worker, so that the server is started once.
            item.add_marker(pytest.mark.xdist_group("sglang"))
        if {"sglang_url", "scripted", "browser", "mlflow_client"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)
    if not SHARED.is_dir():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("shared")])
        items[:] = [item for item in items if not item.get_closest_marker("shared")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def sglang_url():
    """One real SGLang server for the whole run. RRS_TEST_URL names one that `tests/sglang_cpu/serve` has started."""
    if url := os.environ.get("RRS_TEST_URL"):
        yield url
    elif servers.UNSUPPORTED:
        pytest.skip(servers.UNSUPPORTED)
    else:
        with servers.sglang_server() as server:
            yield server.url


@pytest.fixture(scope="session")
def thinking_model(tmp_path_factory):
    """A tokenizer's folder, for a scripted server that plays a thinking model."""
    from tests.thinkers import OPENS, thinker

    return thinker(tmp_path_factory.mktemp("thinker"), OPENS)


@pytest.fixture(scope="session")
def hybrid_model(tmp_path_factory):
    """The same, for a model whose thinking can be turned off."""
    from tests.thinkers import HYBRID, thinker

    return thinker(tmp_path_factory.mktemp("hybrid"), HYBRID)


@pytest.fixture
def scripted():
    """`scripted(script)` starts a scripted server, and makes it DSPy's LM for the test. The server has it as `.lm`."""
    import dspy

    from tests.scripted import Scripted

    with ExitStack() as stack:

        def start(script=None, *, lm=None, **options):
            server = stack.enter_context(Scripted(script, **options))
            server.lm = rrs_program.connect(url=server.url, **lm or {})
            stack.enter_context(dspy.context(lm=server.lm))
            return server

        yield start


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("dspy.clients.execution._delay", lambda error, attempt: 0.01)


@pytest.fixture(scope="session")
def empty_mlflow_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    subprocess.run(
        [sys.executable, "-c", "import mlflow; mlflow.MlflowClient('sqlite:///mlflow.db').search_experiments()"],
        cwd=path.parent,
        check=True,
    )
    return path


@pytest.fixture
def mlflow_client(empty_mlflow_store, tmp_path, monkeypatch):
    """A real, empty MLflow store at the default place, in a working folder of the test's own."""
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    uri = f"sqlite:///{shutil.copy(empty_mlflow_store, tmp_path)}"
    return MlflowClient(uri, uri)
