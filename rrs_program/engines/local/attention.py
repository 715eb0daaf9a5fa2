"""Attention for sequences of any lengths in one batch. Each reads its own keys in place: no padding, no gathering."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.functional import scaled_dot_product_attention


class Span(NamedTuple):
    """The tokens of one sequence that a step computes."""

    tokens: Sequence[int]
    start: int
    states: torch.Tensor
    """The sequence's keys and values, filled up to `start`."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class Batch:
    """One step's spans. Their views are cut once for all layers, since small tensor calls dominate a decoding step."""

    def __init__(self, spans: Sequence[Span]):
        self._spans = spans
        self._sizes = [len(span.tokens) for span in spans]
        self._slots = list(zip(*(span.states[..., span.start : span.end, :].unbind() for span in spans), strict=True))
        self._keys = [span.states[:, :1, :, : span.end].unbind() for span in spans]
        self._values = [span.states[:, 1:, :, : span.end].unbind() for span in spans]
        self._masks: dict[tuple[int, int | None], torch.Tensor] = {}

    def attend(
        self,
        layer: int,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scaling: float | None = None,
        sliding_window: int | None = None,
        **_: Any,
    ) -> torch.Tensor:
        """Takes (1, head, token, width) and gives (1, token, head, width), as transformers' attention functions do."""
        torch._foreach_copy_(self._slots[layer], torch.cat([key, value]).split(self._sizes, dim=2))
        # As (token, key head, query head of that group, width). A single token's group then passes for a run of
        # queries, and its keys are read once, not once for each query head.
        grouped = query[0].transpose(0, 1).unflatten(1, (key.shape[1], -1))
        outputs = []
        for row, queries in enumerate(grouped.split(self._sizes)):
            keys, values = self._keys[row][layer], self._values[row][layer]
            if sliding_window:
                first = max(0, self._spans[row].start + 1 - sliding_window)
                keys, values = keys[:, :, first:], values[:, :, first:]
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
