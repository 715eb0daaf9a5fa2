"""The Python environment that SGLang runs in. It is not RRS's own, because SGLang's pins conflict with DSPy's."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from rrs_program.errors import EngineError, InputError

VERSIONS = ("1.0.1", "0.5.23")
"""Those that the tests run, best first. An index may list one without all the kernel packages that it pins."""
ROUTER = "sglang-router==0.3.2"
_PYTHONS, _GLIBC = ((3, 11), (3, 13)), (2, 34)
_INSTEAD = "pass --python for an SGLang of your own, or leave out --url to use the local engine"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs")


def given_python(python: str) -> Path:
    if found := shutil.which(python):
        return Path(found).absolute()  # Not resolved: a virtual environment's Python is a link out of it.
    raise InputError(f"--python {python} is not a program that can be run")


def check_machine() -> None:
    """Fail before the download of a build that could not run. Every cause is named at once."""
    library, version = platform.libc_ver()
    found = []
    if not _PYTHONS[0] <= sys.version_info[:2] <= _PYTHONS[1]:
        found.append("Python 3.11 to 3.13, not {}.{}".format(*sys.version_info))
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < _GLIBC:
        found.append(f"Linux with glibc 2.34 or later, not {f'{library} {version}' if library else platform.system()}")
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    if not (shutil.which("nvcc") or shutil.which("nvcc", path=Path(home, "bin"))):
        found.append("the CUDA compiler nvcc, on PATH or under CUDA_HOME")
    if not shutil.which(os.environ.get("CXX") or "c++"):
        found.append("a C++ compiler")
    if found:
        raise EngineError(f"SGLang needs {'; and '.join(found)}. Mend that, {_INSTEAD}")


def own_python(say: Callable[[str], None]) -> Path:
    """The Python of RRS's environment for SGLang, which the first call installs."""
    folder = cache_folder() / "sglang"
    python, stamp, wanted = folder / "bin" / "python", folder / "installed.txt", "\n".join((*VERSIONS, ROUTER))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        say(f"Installing SGLang in {folder}. This downloads several gigabytes, once.")
        install: list[str | Path] = [python, "-m", "uv", "pip", "install", "--python", python, ROUTER]
        if not (
            _run(sys.executable, "-m", "venv", "--clear", folder)
            # From 0.12, uv accepts the pre-releases that SGLang depends on.
            and _run(python, "-m", "pip", "install", "--quiet", "uv>=0.12")
            and any(_run(*install, f"sglang=={version}") for version in VERSIONS)
        ):
            raise EngineError(
                "SGLang could not be installed, for the reason above: try again, or install it yourself and pass "
                "that environment's interpreter as --python"
            )
        stamp.write_text(wanted)
    return python


def _run(*command: str | Path) -> bool:
    return not subprocess.run(command, stdout=sys.__stderr__).returncode
