"""The KV cache: the keys and values of running and finished sequences, found by their longest common prefix."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

# A shorter overlap, such as a template's opening, is cheaper to compute twice than to wait for.
_WORTH_WAITING = 16


@dataclass(eq=False)
class Entry:
    """One sequence, in one block of memory."""

    ids: np.ndarray
    states: torch.Tensor
    """Keys and values, with a place for each of `ids`."""
    length: int
    """The tokens that are known."""
    computed: int
    """The tokens whose keys and values are stored."""

    def append(self, token: int) -> None:
        self.ids[self.length] = token
        self.length += 1

    def overlap(self, ids: np.ndarray) -> int:
        size = min(self.length, len(ids))
        differences = np.flatnonzero(self.ids[:size] != ids[:size])
        return int(differences[0]) if len(differences) else size


class PrefixCache:
    """Holds at most `capacity` tokens. A sequence reserves all it may need, so none is ever interrupted for room."""

    def __init__(self, capacity: int, allocate: Callable[[int], torch.Tensor]):
        self._capacity, self._allocate = capacity, allocate
        self._running: list[Entry] = []
        self._finished: list[Entry] = []  # The least recently used comes first.

    def has_room(self, tokens: int) -> bool:
        return _size(self._running) + tokens <= self._capacity

    def is_coming(self, prompt: np.ndarray) -> bool:
        """Whether a running sequence is about to compute much of this prompt."""
        return any(entry.overlap(prompt[:-1]) > entry.computed + _WORTH_WAITING for entry in self._running)

    def open(self, prompt: np.ndarray, tokens: int) -> Entry:
        """Start a sequence that may grow to `tokens`, from a copy of the longest prefix that is held."""
        # The last token is always computed, because its logits are not kept.
        matches = ((min(held.overlap(prompt[:-1]), held.computed), held) for held in self._running + self._finished)
        shared, source = max(matches, key=lambda match: match[0], default=(0, None))
        if source in self._finished and shared:
            self._finished.remove(source)
            # A sequence that the new one continues has nothing more to offer.
            if shared < source.computed:
                self._finished.append(source)
        excess = _size(self._running) + _size(self._finished) + tokens - self._capacity
        while excess > 0:
            excess -= len(self._finished.pop(0).ids)
        entry = Entry(np.pad(prompt, (0, tokens - len(prompt))), self._allocate(tokens), len(prompt), shared)
        if source:
            entry.states[..., :shared, :] = source.states[..., :shared, :]
        self._running.append(entry)
        return entry

    def close(self, entry: Entry) -> None:
        """Keep what a sequence has computed, and give back the rest of its room."""
        self._running.remove(entry)
        size = entry.computed
        if size:
            self._finished.append(Entry(entry.ids[:size].copy(), entry.states[..., :size, :].clone(), size, size))

    def drop_finished(self) -> None:
        self._finished.clear()

    def drop(self, entry: Entry) -> None:
        self._running.remove(entry)


def _size(entries: list[Entry]) -> int:
    return sum(len(entry.ids) for entry in entries)
