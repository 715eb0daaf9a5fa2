"""Which slot of the KV cache holds which token. Sequences that begin alike share the slots of that beginning."""

from dataclasses import dataclass

import numpy as np

# A shorter overlap, such as a template's opening, is cheaper to compute twice than to wait for.
_WORTH_WAITING = 16
_MAX_FINISHED = 1024


@dataclass(eq=False)
class Entry:
    """One sequence."""

    ids: np.ndarray
    """With a place for each token that it may grow to."""
    slots: np.ndarray
    """The slots that it holds, for its first tokens."""
    length: int
    """The tokens that are known."""
    computed: int
    """The tokens whose keys and values are stored."""
    is_long: bool
    """Whether those are the keys of a sequence that has outgrown the model's short context."""

    def append(self, token: int) -> None:
        self.ids[self.length] = token
        self.length += 1

    def overlap(self, ids: np.ndarray) -> int:
        size = min(self.length, len(ids))
        differences = np.flatnonzero(self.ids[:size] != ids[:size])
        return int(differences[0]) if len(differences) else size


class PrefixCache:
    """Deals out `capacity` slots. A sequence starts only if all that it may need is free, so none is interrupted.

    A slot takes memory once it is used. So the lowest slots go first, and finished sequences make way as soon as the
    cache holds more than `retained` tokens, and more than 1.25 times the most that running sequences have held.
    """

    def __init__(self, capacity: int, retained: int, short_context: int | None = None):
        self.short_context = short_context or capacity
        self._capacity, self._limit = capacity, min(capacity, retained)
        self._holders = np.zeros(capacity, np.int32)
        self._running_holders = np.zeros(capacity, np.int32)
        self.held = self._held_running = 0
        """The slots in use, and those of them that running sequences hold."""
        self._running: list[Entry] = []
        self._finished: list[Entry] = []  # The least recently used comes first.

    def will_compute(self, prompt: np.ndarray) -> bool:
        """Whether a running sequence is about to compute much of this prompt."""
        alike = self._alike(self._running, prompt)
        return any(entry.overlap(prompt[:-1]) > entry.computed + _WORTH_WAITING for entry in alike)

    def _alike(self, entries: list[Entry], prompt: np.ndarray) -> list[Entry]:
        """Those whose keys this prompt can use."""
        is_long = len(prompt) > self.short_context
        return [entry for entry in entries if entry.is_long == is_long]

    def open(self, prompt: np.ndarray, tokens: int) -> Entry | None:
        """Start a sequence that may grow to `tokens`, on the longest prefix that is held. None if it has no room."""
        # The last token is always computed, because its logits are not kept.
        alike = self._alike(self._running + self._finished, prompt)
        matches = ((min(held.overlap(prompt[:-1]), held.computed), held) for held in alike)
        shared, source = max(matches, key=lambda match: match[0], default=(0, None))
        slots = source.slots[:shared] if source else np.empty(0, np.int64)
        promised = self._held_running + sum(len(entry.ids) - len(entry.slots) for entry in self._running)
        if promised + tokens - np.count_nonzero(self._running_holders[slots]) > self._capacity:
            return None
        ids = np.pad(prompt, (0, tokens - len(prompt)))
        entry = Entry(ids, slots, len(prompt), shared, is_long=len(prompt) > self.short_context)
        self._count(slots, 1, 1)
        self._running.append(entry)
        if source in self._finished and shared == source.computed:  # It has nothing more to offer.
            self._evict(source)
        return entry

    def grow(self, entry: Entry, tokens: int) -> np.ndarray:
        """The slots of a running sequence's first `tokens` tokens."""
        if (needed := tokens - len(entry.slots)) > 0:
            self._limit = min(self._capacity, max(self._limit, (self._held_running + needed) * 5 // 4))
            while self.held + needed > self._limit:
                self._evict(self._finished[0])
            new = np.flatnonzero(self._holders[: self.held + needed] == 0)[:needed]
            self._count(new, 1, 1)
            entry.slots = np.concatenate([entry.slots, new])
        return entry.slots[:tokens]

    def close(self, entry: Entry) -> None:
        """Keep what a sequence has computed."""
        self._running.remove(entry)
        size = entry.computed
        self._count(entry.slots[:size], 0, -1)
        self._count(entry.slots[size:], -1, -1)
        if size:
            self._finished.append(Entry(entry.ids[:size].copy(), entry.slots[:size], size, size, entry.is_long))
        # Sequences that share all but a few slots would otherwise pile up, and each is compared with every prompt.
        if len(self._finished) > _MAX_FINISHED:
            self._evict(self._finished[0])

    def _evict(self, entry: Entry) -> None:
        self._finished.remove(entry)
        self._count(entry.slots, -1, 0)

    def _count(self, slots: np.ndarray, holders: int, running: int) -> None:
        self.held += _add(self._holders, slots, holders)
        self._held_running += _add(self._running_holders, slots, running)


def _add(counts: np.ndarray, slots: np.ndarray, change: int) -> int:
    """Returns by how many the slots with a holder have grown."""
    before = counts[slots]
    counts[slots] = before + change
    return int(np.count_nonzero(before + change) - np.count_nonzero(before))
