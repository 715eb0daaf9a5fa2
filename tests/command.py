"""Run the `rrs` command as a user does."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

_WITHOUT_TORCH = str(Path(__file__).with_name("without_torch.py"))
_NEED_NO_MODEL = ("report", "regrade", "ratings", "grade", "data")
_one_at_a_time = threading.Lock()


def command(*words):
    """One that names a server runs as if torch were not installed, as without the `local` extra. It starts sooner."""
    start = ("-P", _WITHOUT_TORCH) if "--url" in words else ("-m", "rrs_program.cli")
    return [sys.executable, *start, *map(str, words)]


def rrs(*words, check=True, **options):
    needs_no_torch = "--url" in words or words[0] in _NEED_NO_MODEL
    if needs_no_torch and "preexec_fn" not in options:
        done = _forked(words, **options)
    else:
        done = subprocess.run(command(*words), capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def refusal(*words, **options):
    """The one line with which the command fails."""
    done = rrs(*words, check=False, **options)
    assert done.returncode == 1, done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


@cache
def _parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-P", _WITHOUT_TORCH, "--forking"], **pipes)


def _forked(words, input="", cwd=None, env=None):
    """In a process of its own, whose parent has already imported the libraries."""
    with tempfile.TemporaryDirectory() as folder, _one_at_a_time:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_text(text)
        order = {
            "words": list(map(str, words)),
            "streams": streams,
            "cwd": cwd or Path.cwd(),
            "env": env or dict(os.environ),
        }
        try:
            print(json.dumps(order, default=str), file=_parent().stdin, flush=True)
            status = int(_parent().stdout.readline())
        except BaseException:  # After a timeout, its reply would go to the next test.
            _parent().kill()
            _parent.cache_clear()
            raise
        return subprocess.CompletedProcess(words, status, streams[1].read_text(), streams[2].read_text())
