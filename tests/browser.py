"""Fixtures for a real browser."""

import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not CHROMIUM:
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails a test in which the page logs an error or asks for anything beyond itself."""
    page, faults = browser.new_page(offline=True), []
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith("data:") or "report.html" in r.url or faults.append(r.url))
    yield page
    page.close()
    assert not faults
