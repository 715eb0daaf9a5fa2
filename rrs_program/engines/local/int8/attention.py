"""A step's attention, by `attention.c`."""

import ctypes
from collections.abc import Sequence

import numpy as np
import torch

from rrs_program.engines.local.attention import Span
from rrs_program.engines.local.int8.kernels import Heads


def takes_width(width: int) -> bool:
    return width % 16 == 0 and width <= 256


class KernelBatch:
    """As `Batch`, over a float16 cache."""

    def __init__(self, spans: Sequence[Span], states: torch.Tensor, kernels: ctypes.CDLL):
        self._slots = np.concatenate([span.slots for span in spans], dtype=np.int64)
        bounds, first = [], 0
        for span in spans:
            bounds += [(first, first + position + 1) for position in range(span.start, span.end)]
            first += span.end
        self._bounds = np.array(bounds, dtype=np.int64)
        self._indices = self._slots.ctypes.data, self._bounds.ctypes.data
        self._states, self._attend = states.unbind(), kernels.attend

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scaling: float | None = None,
        sliding_window: int | None = None,
    ) -> torch.Tensor:
        _, heads, tokens, width = query.shape
        cache, output = self._states[layer], query.new_empty((1, tokens, heads, width))
        given = [states if states.stride(3) == 1 else states.contiguous() for states in (query, key, value)]
        self._attend(
            *(Heads(states.data_ptr(), *states.stride()[1:3]) for states in given),
            *(tokens, heads, key.shape[1], width, cache.data_ptr(), cache.shape[1], *self._indices),
            *(sliding_window or 0, scaling or width**-0.5, output.data_ptr(), torch.get_num_threads()),
        )
        return output
