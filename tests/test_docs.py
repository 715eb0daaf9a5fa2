"""The manual's examples run, and its links resolve.

The `python` and `sh` blocks of a page run in order, in one process and a fresh folder, against the real test server.
`docs_examples.py` lists what is scaled down. A block that cannot run has `<!-- not run: REASON -->` just above it.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from itertools import dropwhile

import pytest
import typer

from rrs_program.cli import app
from tests.docs_examples import FENCE, ROOT, blocks, commands

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "signatures/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
RUN = ("python", "sh")


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def run_examples(sglang_url):
    # The server's start has downloaded the model.
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(ROOT), "no_proxy": "*"}
    environment.pop("MLFLOW_TRACKING_URI", None)
    command = [sys.executable, "-m", "tests.docs_examples", sglang_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as runner:

        def run(page, folder):
            print(json.dumps([str(page), str(folder)]), file=runner.stdin, flush=True)
            return int(runner.stdout.readline())

        yield run
        os.killpg(runner.pid, signal.SIGKILL)


@each([page for page in PAGES if any(block.language in RUN and not block.reason for block in blocks(page))])
def test_examples_run(page, run_examples, mlflow_client, tmp_path):
    for name in ("signatures", "experiments"):  # The examples are typed in a clone.
        (tmp_path / name).symlink_to(ROOT / name)
    status = run_examples(page, tmp_path)
    assert status == 0, (tmp_path / "log").read_text(errors="replace")[-4000:]


@each(PAGES)
def test_examples_that_cannot_run_are_well_formed(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for block in blocks(page):
        assert block.language in (*RUN, "text", "json", "toml"), f"line {block.line}: no test would run this block"
        if block.reason and block.language == "python":
            compile(block.code, str(page), "exec")
        elif block.reason and block.language == "sh":
            for command in commands(block.code):
                check(list(dropwhile(lambda word: "=" in word or word == "-d)", shlex.split(command, comments=True))))


def check(words):
    """Without running the command: `rrs` takes its flags, and its make target or experiment exists."""
    match words:
        case ["rrs", *arguments]:
            command = typer.main.get_command(app)
            while hasattr(command, "commands"):
                command = command.commands[arguments.pop(0)]
            command.make_context("rrs", arguments)
        case ["make", target, *_]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
        case ["python", "-m", module, *_] if module.startswith("experiments."):
            path = ROOT / module.replace(".", "/")
            assert path.is_dir() or path.with_suffix(".py").exists()
        case ["python", script, *_] if script.startswith("experiments/"):
            assert (ROOT / script).exists()


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_leads_to_every_page():
    readme = prose(ROOT / "README.md")
    assert [page for page in PAGES[1:] if f"]({page.relative_to(ROOT)})" not in readme] == []
