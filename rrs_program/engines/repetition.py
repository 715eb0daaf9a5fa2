"""Notice a model that has fallen into a loop."""

_PROBE = 64
_LONGEST_UNIT = 4000
_REPEATS = 6
# Above any honest run of one unit, such as a row of zeros in a matrix or a repeating decimal.
_SHORTEST_RUN = 1500


def is_looping(text: str) -> bool:
    """Whether the text ends in one passage repeated exactly, again and again. A list whose items differ does not."""
    if len(text) < _SHORTEST_RUN:
        return False
    probe, end = text[-_PROBE:], len(text) - 1
    floor = max(0, len(text) - _LONGEST_UNIT - _PROBE)
    # Each earlier sighting of the last few characters suggests a period.
    while (start := text.rfind(probe, floor, end)) >= 0:
        period = len(text) - _PROBE - start
        run = max(_SHORTEST_RUN, period * _REPEATS)
        if run <= len(text) and text[-run:-period] == text[period - run :]:
            return True
        end = start + _PROBE - 1
    return False
