"""Multiply by 16-bit copies of a model's weights, in 32-bit arithmetic. For a small batch, that takes half the time.

SmolLM2's weights are published in 16 bits, so next to nothing is rounded away.
"""

import torch

_linear = torch.nn.functional.linear
_matmul = torch.matmul
_packed = {}


def install():
    if "fbgemm" in torch.backends.quantized.supported_engines:
        torch.nn.functional.linear = linear
        torch.matmul = matmul


def linear(values, weight, bias=None):
    if bias is None and isinstance(weight, torch.nn.Parameter):
        return _product(values, weight)
    return _linear(values, weight, bias)


def matmul(values, other, **options):
    """SGLang computes the logits as `matmul(hidden, weight.T)`."""
    weight = other._base
    if not options and isinstance(weight, torch.nn.Parameter) and other.is_set_to(weight.T):
        return _product(values, weight)
    return _matmul(values, other, **options)


def _product(values, weight):
    if weight not in _packed:
        _packed[weight] = torch.ops.quantized.linear_prepack_fp16(weight, None)
    return torch.ops.quantized.linear_dynamic_fp16(values, _packed[weight])
