"""Lay out a model's bfloat16 weights once in the form that an x86 CPU multiplies.

Otherwise oneDNN does so again for every product, which takes up to half of a decoding step. These are the operators
that `torch.compile` uses for frozen weights; calling them here needs no compiler.
"""

import torch


class PackedLinear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear):
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 8)
        self.bias = linear.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # A lone row takes a kernel that rounds differently, and a seed's text would then depend on the batch.
        alone = inputs.shape[-2] == 1
        rows = torch.cat([inputs, inputs], dim=-2) if alone else inputs
        outputs = torch.ops.mkldnn._linear_pointwise(rows, self.packed, self.bias, "none", [], "")
        return outputs[..., :1, :] if alone else outputs


def cpu_has_bfloat16() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported())


def pack_weights(network: torch.nn.Module) -> None:
    # By name, so that each old weight is freed before the next is packed.
    for name in [name for name, module in network.named_modules() if type(module) is torch.nn.Linear]:
        network.set_submodule(name, PackedLinear(network.get_submodule(name)))
