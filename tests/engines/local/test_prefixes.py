"""The cache's book-keeping, and the guessing of tokens."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program.engines.local.prefixes import PrefixCache
from rrs_program.engines.local.speculation import guess

prompts = st.lists(st.integers(0, 1), min_size=1, max_size=12)
moves = st.tuples(st.sampled_from(["open", "step", "step", "close"]), prompts, st.integers(0, 7))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(moves, max_size=60), st.integers(20, 60), st.integers(0, 60))
def test_a_slot_always_holds_what_its_sequences_expect(moves, capacity, retained):
    cache, running, stored = PrefixCache(capacity, retained), [], {}
    for move, prompt, number in moves:
        if move == "open":
            entry = cache.open(np.array(prompt, np.int32), len(prompt) + number + 1)
            assert entry or running  # Finished sequences never keep a new one waiting.
            running += [entry] if entry else []
        elif running and move == "close":
            cache.close(running.pop(number % len(running)))
        elif running and (entry := running[number % len(running)]).length < len(entry.ids):
            slots = cache.grow(entry, min(entry.length + number % 3, len(entry.ids)))  # With tokens guessed wrongly.
            for position in range(entry.computed, len(slots)):
                stored[slots[position]] = list(entry.ids[: position + 1]) if position < entry.length else None
            entry.computed = entry.length
            entry.append(prompt[0])
        assert cache.held <= capacity
        for entry in running:
            assert all(stored[entry.slots[at]] == list(entry.ids[: at + 1]) for at in range(entry.computed))


def test_finished_sequences_take_no_more_memory_than_is_retained():
    cache, highest = PrefixCache(100_000, 500), 0
    for number in range(100):
        entry = cache.open(np.full(100, number, np.int32), 200)
        highest, entry.computed = max(highest, cache.grow(entry, 100).max()), 100
        cache.close(entry)
    assert highest < cache.held == 500
    assert [cache.open(np.full(100, number, np.int32), 200).computed for number in (99, 95, 94)] == [99, 99, 0]


@pytest.mark.parametrize(
    ("ids", "most", "expected"),
    [
        ([1], 5, []),
        ([1, 2, 3], 5, []),
        ([1, 2, 3, 9, 8, 7, 2], 5, [3, 9, 8]),
        ([1, 2, 3, 4, 5, 6, 1, 2], 5, [3, 4, 5, 6]),
        ([*range(99), *range(15)], 31, [*range(15, 22)]),
        ([*range(99), *range(20)], 31, [*range(20, 40)]),
        ([*range(99), *range(50)], 99, [*range(50, 81)]),
        ([1, 2, 3, 4, 5, 6, 1, 2], 1, [3]),
        ([1, 2, 3, 4, 5, 6, 1, 2], 0, []),
        ([0, 1, 2, 3, 1, 2, 7, 0, 1, 2], 2, [3, 1]),
        ([1, 2, 3, 1, 2, 7, 1, 2], 1, [7]),
    ],
)
def test_a_guess_follows_the_longest_and_latest_match(ids, most, expected):
    assert guess(np.array(ids), most) == expected
