"""The Python environment that SGLang runs in. It is not RRS's own, because SGLang's pins conflict with DSPy's."""

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from rrs_program.errors import EngineError, InputError

VERSIONS = ("1.0.1", "0.5.23")
"""Those that the tests run, best first. An index may list one without all the kernel packages that it pins."""
ROUTER = "sglang-router==0.3.2"
_PYTHONS = ((3, 11), (3, 12))
"""SGLang pins an outlines-core that has no wheel for a later one, and would be built with Rust."""
_GLIBC = (2, 34)
_LEAST_NVCC = 12
"""SGLang's kernels are in C++20."""
_INSTEAD = "pass --python for an SGLang of your own, or leave out --url to use the local engine"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs")


def given_python(python: str) -> Path:
    if found := shutil.which(python):
        return Path(found).absolute()  # Not resolved: a virtual environment's Python is a link out of it.
    raise InputError(f"--python {python} is not a program that can be run")


def check_machine(unmet: Sequence[str] = ()) -> None:
    """Fail before the download of a build that could not run. Every cause is named at once."""
    library, version = platform.libc_ver()
    found = list(unmet)
    if library != "glibc" or tuple(map(int, version.split(".")[:2])) < _GLIBC:
        found.append(f"Linux with glibc 2.34 or later, not {f'{library} {version}' if library else platform.system()}")
    found += _needs_of_nvcc()
    if not shutil.which(os.environ.get("CXX") or "c++"):
        found.append("a C++ compiler")
    if found:
        raise EngineError(f"SGLang needs {'; and '.join(found)}. Mend that, {_INSTEAD}")


def _needs_of_nvcc() -> list[str]:
    """Of the one that SGLang would take."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    nvcc = shutil.which("nvcc", path=Path(home or "/usr/local/cuda", "bin"))
    if not home:
        nvcc = shutil.which("nvcc") or nvcc
    if not nvcc:
        return ["the CUDA compiler nvcc, under CUDA_HOME or, if that is not set, on PATH"]
    said = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)\.\d+", said)
    if release and int(release[1]) < _LEAST_NVCC:
        return [f"the compiler of CUDA {_LEAST_NVCC} or later, and {nvcc} is {release[0]}"]
    return []


def own_python(say: Callable[[str], None]) -> Path:
    """The Python of RRS's environment for SGLang, which the first call installs."""
    folder = cache_folder() / "sglang"
    python = folder / "bin" / "python"
    stamp = folder / "installed.txt"
    wanted = "\n".join((*VERSIONS, ROUTER))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        say(f"Installing SGLang in {folder}. This downloads several gigabytes, once.")
        uv = _make_environment(folder)
        install: list[str | Path] = [*uv, "pip", "install", "--python", python, "--only-binary", "outlines-core"]
        if not any(_run(*install, ROUTER, f"sglang=={version}") for version in VERSIONS):
            raise EngineError(f"SGLang could not be installed, for the reason above: try again, {_INSTEAD}")
        stamp.write_text(wanted)
    return python


def _make_environment(folder: Path) -> list[str | Path]:
    """An empty one, on a Python that has SGLang's wheels. Returns the command of the installer, uv."""
    tools = folder.with_name("installer")
    python = tools / "bin" / "python"
    # From 0.12, uv accepts the pre-releases that SGLang depends on.
    if not (_run(sys.executable, "-m", "venv", "--clear", tools) and _run(python, "-m", "pip", "install", "uv>=0.12")):
        raise EngineError(f"SGLang's installer could not be installed, for the reason above: try again, {_INSTEAD}")
    uv: list[str | Path] = [python, "-m", "uv"]
    base = sys.executable if sys.version_info[:2] in _PYTHONS else ">=3.11,<3.13"  # uv finds one, or downloads it.
    shutil.rmtree(folder)
    if not _run(*uv, "venv", "--no-project", "--python", base, folder):
        raise EngineError(f"SGLang needs Python 3.11 or 3.12, and none could be found or fetched: get one, {_INSTEAD}")
    return uv


def _run(*command: str | Path) -> bool:
    return not subprocess.run(command, stdout=sys.__stderr__).returncode
