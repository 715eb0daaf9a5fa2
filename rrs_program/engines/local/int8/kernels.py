"""Compile the C kernels once for this machine, and load them."""

import ctypes
import logging
import os
import shlex
import shutil
import subprocess
import tempfile
from ctypes import c_float, c_int64, c_void_p
from functools import cache
from hashlib import sha256
from pathlib import Path

import torch
from platformdirs import user_cache_path

logger = logging.getLogger(__name__)

_SOURCES = sorted(Path(__file__).parent.glob("*.c"))
_FLAGS = (
    "-O3",
    "-mavx2",
    "-mfma",
    "-mf16c",
    "-ffp-contract=fast",
    "-fno-strict-aliasing",
    "-fopenmp",
    "-shared",
    "-fPIC",
)


class Heads(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("head", c_int64), ("token", c_int64))


_ARGUMENTS = {
    "weights_size": [c_int64, c_int64],
    "activations_size": [c_int64],
    "pack": [c_void_p, c_int64, c_int64, c_int64, c_void_p, c_int64],
    "multiply": [c_void_p, c_int64, c_int64, c_void_p, c_int64, c_void_p, c_void_p, c_int64],
    "attend": [
        *[Heads] * 3,
        *[c_int64] * 4,
        c_void_p,
        c_int64,
        c_void_p,
        c_void_p,
        c_int64,
        c_float,
        c_void_p,
        c_int64,
    ],
}


def _build(path: Path, flags: tuple[str, ...]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, path.name)
        command = [*shlex.split(os.environ.get("CC") or "cc"), *flags, *map(str, _SOURCES), "-o", str(built)]
        subprocess.run(command, check=True, capture_output=True, text=True)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # Put in place whole, since another process may be about to load it.
            built = Path(shutil.copy(built, path.with_suffix(f".{os.getpid()}"))).replace(path)
        except OSError as error:
            logger.info("The kernels cannot be kept, and will be compiled again next time: %s", error)
        return ctypes.CDLL(str(built))


@cache
def load() -> ctypes.CDLL | str:
    """The kernels, or why this machine cannot have them."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return "this CPU has no AVX2"
    flags = _FLAGS + ("-mavx512bw",) * (torch.backends.cpu.get_cpu_capability() == "AVX512")
    flags += ("-mavx512vnni",) * ("-mavx512bw" in flags and torch.cpu._is_vnni_supported())
    digest = sha256(b"".join(map(Path.read_bytes, _SOURCES)) + repr(flags).encode()).hexdigest()[:16]
    path = user_cache_path("rrs") / f"kernels-{digest}.so"
    try:
        library = ctypes.CDLL(str(path)) if path.exists() else _build(path, flags)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = (getattr(error, "stderr", "") or str(error)).strip().partition("\n")[0]
        return f"its kernels need a C compiler with OpenMP, such as gcc ({cause})"
    for name, arguments in _ARGUMENTS.items():
        function = getattr(library, name)
        function.argtypes, function.restype = arguments, c_int64 if name.endswith("_size") else None
    return library
