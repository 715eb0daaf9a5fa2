"""The 8-bit matrix products alone: RRS's kernel beside the operators that torch and torchao offer for a CPU."""

import time
from statistics import median

import torch

from rrs_program.engines.local.int8 import kernels
from rrs_program.engines.local.int8.layers import KernelLinear, PortableLinear

OUTPUTS, INPUTS = 11008, 2048  # SmolLM3's most common matrix.
MATRICES = 12  # Together far larger than any cache.


def candidates(weight):
    """By name, a function from rows to their product with `weight`. Only RRS's has to round its rows as well."""
    rounded, scales, zeros = weight.mul(30).char(), torch.ones(OUTPUTS), torch.zeros(OUTPUTS, dtype=torch.long)
    packed = torch.ops.onednn.qlinear_prepack(rounded, [1, INPUTS])
    return {
        "RRS": KernelLinear(weight, None, kernels.load()),
        "_weight_int8pack_mm": PortableLinear(weight, None),
        "_int_mm": lambda rows: torch._int_mm(rows.char(), rounded.T),
        "oneDNN qlinear": lambda rows: torch.ops.onednn.qlinear_pointwise(
            rows.byte(), 1.0, 0, packed, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        ),
    }


def measure(options):
    weight = torch.randn(OUTPUTS, INPUTS)
    matrices = [candidates(weight) for _ in range(MATRICES)]
    for batch in (1, 8, 32, 256):
        rows, seconds = torch.rand(batch, INPUTS) * 100, {name: [] for name in matrices[0]}
        for _ in range(options.repeats):
            for name, times in seconds.items():
                start = time.perf_counter()
                for products in matrices:
                    products[name](rows)
                times.append(time.perf_counter() - start)
        ours = median(seconds.pop("RRS"))
        ratios = ", ".join(f"{name} {median(times) / ours:.2f}" for name, times in seconds.items())
        yield f"{batch} rows, time over RRS's: {ratios}"
