"""Run the `rrs` command as a user does."""

import subprocess
import sys
from pathlib import Path

_WITHOUT_TORCH = str(Path(__file__).with_name("without_torch.py"))


def command(*words):
    """One that names a server runs as if torch were not installed, as without the `local` extra. It starts sooner."""
    start = ("-P", _WITHOUT_TORCH) if "--url" in words else ("-m", "rrs_program.cli")
    return [sys.executable, *start, *map(str, words)]


def rrs(*words, check=True, **options):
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
