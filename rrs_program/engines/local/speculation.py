"""Guess a sequence's next tokens from its own past: a revision mostly copies its draft."""

import numpy as np

_SHORTEST_MATCH, _LONGEST_MATCH = 2, 8


def guess(ids: np.ndarray, limit: int) -> list[int]:
    """Up to `limit` tokens that followed the latest, longest earlier match of the ending. More for a longer match."""
    ends, matched = np.arange(len(ids) - 1), 0
    while matched < min(_LONGEST_MATCH, len(ids)):
        longer = ends[(ends >= matched) & (ids[ends - matched] == ids[-1 - matched])]
        if not len(longer):
            break
        ends, matched = longer, matched + 1
    return ids[ends[-1] + 1 :][: min(limit, matched + 1)].tolist() if matched >= _SHORTEST_MATCH else []
