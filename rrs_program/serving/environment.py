"""The Python environment that SGLang runs in. It is not RRS's own, because SGLang's pins conflict with DSPy's."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from rrs_program.errors import EngineError, InputError

# A range, because an index may list a release of SGLang without all the kernel packages that it pins.
REQUIREMENTS = ("sglang>=0.5.23,<=1.0.1", "sglang-router==0.3.2")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs")


def given_python(python: str) -> Path:
    if found := shutil.which(python):
        return Path(found).absolute()  # Not resolved: a virtual environment's Python is a link out of it.
    raise InputError(f"--python {python} is not a program that can be run")


def own_python(say: Callable[[str], None]) -> Path:
    """The Python of RRS's environment for SGLang, which the first call installs."""
    folder = cache_folder() / "sglang"
    python, stamp, wanted = folder / "bin" / "python", folder / "installed.txt", "\n".join(REQUIREMENTS)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        say(f"Installing SGLang in {folder}. This downloads several gigabytes, once.")
        steps: list[list[str | Path]] = [
            [sys.executable, "-m", "venv", "--clear", folder],
            # From 0.12, uv accepts the pre-releases that SGLang depends on.
            [python, "-m", "pip", "install", "--quiet", "uv>=0.12"],
            [python, "-m", "uv", "pip", "install", "--python", python, *REQUIREMENTS],
        ]
        for step in steps:
            if subprocess.run(step, stdout=sys.__stderr__).returncode:
                raise EngineError(
                    "SGLang could not be installed, for the reason above: try again, or install it yourself and pass "
                    "that environment's interpreter as --python"
                )
        stamp.write_text(wanted)
    return python
