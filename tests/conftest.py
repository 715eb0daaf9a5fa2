import os
from pathlib import Path

import pytest

import rrs_program  # noqa: F401  (switches the libraries' calls home off before any of them is imported)
from tests import servers

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(config, items):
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
