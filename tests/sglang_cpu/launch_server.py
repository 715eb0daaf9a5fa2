"""`python -m sglang.launch_server` for a plain CPU and a small model. SGLang's own code runs unmodified."""

import importlib.machinery
import importlib.util
import multiprocessing
import os
import sys
import types
from pathlib import Path

ABSENT = (
    "sgl_kernel",  # Imported at module level, and PyPI's build is for CUDA only.
    "torchvision",  # Imported by vision configs, and PyPI's build does not load beside a CPU torch.
    "sglang.srt.multimodal.exact_gpu_image_preprocess",  # Calls torchvision when imported.
)
DEFAULTS = [
    *("--attention-backend", "torch_native", "--sampling-backend", "pytorch"),
    *("--max-total-tokens", "16384", "--context-length", "2048"),
    "--sleep-on-idle",  # Otherwise an idle server keeps a core busy.
]


class Absent(types.ModuleType):
    """A module that can be imported and fails when used, so that no computation is ever faked."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}")

    def __call__(self, *args, **kwargs):
        raise RuntimeError(f"{self.__name__} is not available on the CPU")


class Finder:
    def find_spec(self, name, path=None, target=None):
        if any(name == absent or name.startswith(absent + ".") for absent in ABSENT):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return Absent(spec.name)

    def exec_module(self, module):
        pass


def murmur(seed, positions, cols):
    """MurmurHash3-32 of (seed, position, column), the one kernel that SGLang needs for a `sampling_seed`."""
    import numpy as np
    import torch

    seed, h = seed.numpy()[:, None], np.uint32(0)
    for k in (seed, seed >> 32, positions.numpy()[:, None], cols.numpy()[None]):
        k = k.astype("u4") * 0xCC9E2D51
        h = h ^ (k << 15 | k >> 17) * 0x1B873593
        h = (h << 13 | h >> 19) * 5 + 0xE6546B64
    h ^= 16
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    return torch.from_numpy(h ^ h >> 16)


def prepare():
    sys.dont_write_bytecode = False  # Under PYTHONDONTWRITEBYTECODE every start would compile SGLang again.
    os.environ.setdefault("SGLANG_USE_CPU_ENGINE", "1")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Leaves a core for the client.
    os.environ.setdefault("TORCH_COMPILE_DISABLE", "1")

    import torch
    import transformers.utils

    transformers.utils.is_torchvision_available()  # Caches "no" before the finder would answer "yes".
    sys.meta_path.insert(0, Finder())
    library = torch.library.Library("sgl_kernel", "FRAGMENT")
    library.define("murmur_hash32_cpu(Tensor seed, Tensor positions, Tensor cols) -> Tensor")
    library.impl("murmur_hash32_cpu", murmur, "CPU")
    return library


def main():
    import torch
    from huggingface_hub import snapshot_download

    # Importing the hundreds of other architectures would only slow the start. SmolLM3 needs --model-impl transformers.
    models = Path(importlib.util.find_spec("sglang").origin).parent / "srt" / "models"
    kept = ("llama", "transformers") if "transformers" in sys.argv else ("llama",)
    os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(p.stem for p in models.iterdir() if p.stem not in kept)

    from sglang.launch_server import kill_process_tree, prepare_server_args, run_server

    # SGLang spawns its children for CUDA's sake. Forked, they need not import it all again.
    multiprocessing.set_start_method("fork")
    multiprocessing.set_start_method = lambda method, force=False: None

    dtype = "auto" if torch.cpu._is_avx512_bf16_supported() else "float32"  # Emulated bfloat16 is slower.
    if dtype == "float32" and os.environ.get("SGLANG_CPU_HALF_WEIGHTS"):
        import half_weights

        half_weights.install()
    flags = [*DEFAULTS, "--dtype", dtype, *sys.argv[1:]]
    at = flags.index("--model-path") + 1
    if not Path(flags[at]).is_dir():
        # Given a Hub id, SGLang spends seconds on retries for files that the model does not have.
        flags[at] = snapshot_download(flags[at], allow_patterns=["*.json", "*.jinja", "*.txt", "*.safetensors"])
    try:
        run_server(prepare_server_args(flags))
    finally:
        kill_process_tree(os.getpid(), include_parent=False)


if __name__ == "__main__":
    KERNELS = prepare()  # The kernel lasts as long as its library.
    main()
