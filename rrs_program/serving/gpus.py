"""Find the NVIDIA GPUs and share them out, without importing torch."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from itertools import takewhile

from rrs_program.errors import EngineError, InputError

_CUDA_13_DRIVER = 580
_LEAST_CAPABILITY = 7.5


def _query(field: str) -> list[str]:
    """A value for each GPU. There are none where the driver is absent or does not answer."""
    if not shutil.which("nvidia-smi"):
        return []
    done = subprocess.run(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"], capture_output=True)
    return [] if done.returncode else done.stdout.decode().split()


def assign(workers: int, each: int) -> list[str]:
    """Each worker's CUDA_VISIBLE_DEVICES."""
    gpus = _query("index")
    if gpus and (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        # CUDA reads the list up to its first invalid entry.
        gpus = list(takewhile(lambda gpu: gpu and not gpu.startswith("-"), map(str.strip, chosen.split(","))))
    if not gpus:
        raise EngineError(
            "no NVIDIA GPU is visible, and SGLang needs one: leave out --url, and `rrs solve` and `rrs eval` run the "
            "model themselves, on the local engine"
        )
    if workers * each > len(gpus):
        raise InputError(f"this needs {workers * each} GPUs ({each} for each worker), and only {len(gpus)} can be seen")
    if workers == 1:
        return [",".join(gpus)]  # All of them, so that SGLang's --base-gpu-id works.
    return [",".join(gpus[worker * each :][:each]) for worker in range(workers)]


def unmet_needs(devices: Iterable[str | None]) -> list[str]:
    """What SGLang's build needs of the driver and of the workers' GPUs, and does not find."""
    needs = []
    version = _query("driver_version")[0]
    if int(version.partition(".")[0]) < _CUDA_13_DRIVER:
        needs.append(f"CUDA 13, and so NVIDIA's driver {_CUDA_13_DRIVER} or later, not {version}")
    used = {gpu for each in devices for gpu in (each or "").split(",")}
    for index, uuid, capability in zip(_query("index"), _query("uuid"), _query("compute_cap"), strict=False):
        is_used = index in used or any(uuid.startswith(gpu) for gpu in used if gpu.startswith("GPU-"))
        if is_used and re.fullmatch(r"\d+\.\d+", capability) and float(capability) < _LEAST_CAPABILITY:
            needs.append(f"compute capability {_LEAST_CAPABILITY} or more, and GPU {index} has {capability}")
    return needs
