"""Guess a sequence's next tokens from its own past: a revision mostly copies its draft."""

import numpy as np

_SHORT_GUESS = 7
_COPYING = 16  # After a match this long, the model nearly always goes on copying.
LONGEST_GUESS = 31


def guess(ids: np.ndarray, limit: int) -> list[int]:
    """Up to `limit` tokens that followed the latest, longest earlier match of the ending. More for a longer match."""
    ends, matched = np.arange(len(ids) - 1), 0
    while matched < min(LONGEST_GUESS, len(ids)):
        longer = ends[(ends >= matched) & (ids[ends - matched] == ids[-1 - matched])]
        if not len(longer):
            break
        ends, matched = longer, matched + 1
    if not matched:
        return []
    wanted = matched if matched >= _COPYING else min(matched + 2, _SHORT_GUESS)
    return list(ids[ends[-1] + 1 :][: min(limit, wanted)].tolist())
