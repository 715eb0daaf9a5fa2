"""Layers that take and give float32, and keep their weights small."""

import ctypes

import numpy as np
import torch
from torch.nn.functional import pad

_ROWS = 1024  # Weights are widened to float32 so many rows at a time. A multiple of the kernels' panel.


class KernelLinear(torch.nn.Module):
    """8-bit weights times 8-bit activations, by `linear.c`."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, kernels: ctypes.CDLL):
        super().__init__()
        self.outputs, self.inputs = weight.shape
        self.bias, self._multiply = bias, kernels.multiply
        self._row_size = kernels.activations_size(self.inputs)
        # NumPy, unlike torch, asks the system for huge pages.
        self._packed = np.zeros(kernels.weights_size(self.outputs, self.inputs) + 64, np.uint8)
        self._address = self._packed.ctypes.data + -self._packed.ctypes.data % 64
        is_bfloat16 = weight.dtype == torch.bfloat16
        # Pieces only bound the memory that widening takes, and bfloat16 needs none.
        step = self.outputs if is_bfloat16 else _ROWS
        for first in range(0, self.outputs, step):
            rows = weight[first : first + step].contiguous()
            if not is_bfloat16:
                rows = rows.float()
            into = self._address + kernels.weights_size(first, self.inputs)
            kernels.pack(rows.data_ptr(), is_bfloat16, len(rows), self.inputs, into, torch.get_num_threads())

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if inputs.dtype != torch.float32 or inputs.shape[-1] != self.inputs:  # C would read whatever lies there.
            raise TypeError(f"expected rows of {self.inputs} float32 values, not {inputs.dtype} {tuple(inputs.shape)}")
        inputs = inputs.contiguous()
        rows = inputs.numel() // self.inputs
        outputs = inputs.new_empty((*inputs.shape[:-1], self.outputs))
        scratch = ctypes.create_string_buffer(rows * self._row_size)
        self._multiply(
            inputs.data_ptr(),
            rows,
            self.inputs,
            self._address,
            self.outputs,
            outputs.data_ptr(),
            scratch,
            torch.get_num_threads(),
        )
        return outputs if self.bias is None else outputs.add_(self.bias)


class PortableLinear(torch.nn.Module):
    """8-bit weights times bfloat16 activations, by the operator that torchao uses for them. It runs on any CPU."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None):
        super().__init__()
        self.bias, self._padding = bias, (0, -weight.shape[1] % 32)  # The operator reads whole vectors.
        self._scales = (weight.abs().amax(dim=1).float() / 127).clamp(min=1e-30).bfloat16()
        parts = zip(weight.split(_ROWS), self._scales.float().split(_ROWS), strict=True)
        self._weight = torch.cat(
            [pad((rows / scales[:, None]).round().clamp(-127, 127).char(), self._padding) for rows, scales in parts]
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = pad(inputs.reshape(-1, inputs.shape[-1]).bfloat16(), self._padding)
        outputs = torch._weight_int8pack_mm(rows, self._weight, self._scales).float().view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs.add_(self.bias)
