"""Attention for sequences of any lengths in one batch, with no padding. Each reads the cache's slots that it holds."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention


class Span(NamedTuple):
    """The tokens of one sequence that a step computes."""

    tokens: Sequence[int]
    slots: np.ndarray
    """Where the cache holds each of the sequence's tokens, up to the last of these."""
    wanted: int = 1
    """After how many of its last tokens the logits are wanted."""
    is_long: bool = False
    """Whether the whole sequence has outgrown the model's short context."""

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.tokens)

    @property
    def end(self) -> int:
        return len(self.slots)


class Batch:
    """One step's spans. `states` is the cache: (layer, head, slot, key or value, width)."""

    def __init__(self, spans: Sequence[Span], states: torch.Tensor):
        self._spans, self._states = spans, states.unbind()
        self._sizes = [len(span.tokens) for span in spans]
        self._slots = [torch.tensor(span.slots, device=states.device) for span in spans]
        self._new = torch.cat([slots[span.start :] for span, slots in zip(spans, self._slots, strict=True)])
        # Each sequence's keys and values are gathered here in turn. Fresh memory for each costs five times as much.
        self._gathered = states.new_empty(states[0, :, 0].numel() * max(span.end for span in spans))
        self._masks: dict[tuple[int, int | None], torch.Tensor] = {}

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scaling: float | None = None,
        sliding_window: int | None = None,
    ) -> torch.Tensor:
        """Takes (1, head, token, width) and gives (1, token, head, width), as transformers' attention functions do."""
        cache = self._states[layer]
        cache.index_copy_(1, self._new, torch.stack([key[0], value[0]], dim=2).to(cache.dtype))
        # As (token, key head, query head of that group, width). A single token's group then passes for a run of
        # queries, and its keys are read once, not once for each query head.
        grouped = query[0].transpose(0, 1).unflatten(1, (key.shape[1], -1))
        outputs = []
        for row, queries in enumerate(grouped.split(self._sizes)):
            slots = self._slots[row]
            if sliding_window:
                slots = slots[max(0, self._spans[row].start + 1 - sliding_window) :]
            shape = (cache.shape[0], len(slots), *cache.shape[2:])
            gathered = torch.index_select(cache, 1, slots, out=self._gathered[: prod(shape)].view(shape))
            keys, values = gathered.to(query.dtype)[None].unbind(3)
            if self._sizes[row] == 1:
                outputs.append(scaled_dot_product_attention(queries, keys, values, scale=scaling))
            else:
                # Here the group passes for a batch, which shares the keys without a copy.
                shape = (queries.shape[2], -1, -1, -1)
                mask = self._mask(row, keys, sliding_window)
                output = scaled_dot_product_attention(
                    queries.transpose(0, 2), keys.expand(shape), values.expand(shape), mask, scale=scaling
                )
                outputs.append(output.transpose(0, 2))
        return torch.cat(outputs).flatten(1, 2)[None]

    def _mask(self, row: int, keys: torch.Tensor, window: int | None) -> torch.Tensor:
        if (row, window) not in self._masks:
            size, length = self._sizes[row], keys.shape[2]
            visible = keys.new_ones(size, length, dtype=torch.bool).tril_(length - size)
            if window:
                visible.triu_(length - size - window + 1)
            self._masks[row, window] = keys.new_zeros(size, length).masked_fill_(~visible, -torch.inf)
        return self._masks[row, window]
