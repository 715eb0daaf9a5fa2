"""Run the `rrs` command as a user does."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "rrs_program.cli"]


def rrs(*words, check=True, **options):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stderr
    return done


def refusal(*words, **options):
    """The one line with which the command fails."""
    done = rrs(*words, check=False, **options)
    assert done.returncode == 1, done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line
