"""How a compile divides its time."""

import math
import time

TRAINING, VALIDATION, TEST = 0.5, 0.75, 1.0
"""The share of the time by which each part is to be done."""


class Clock:
    def __init__(self, minutes: float | None):
        self._began = time.monotonic()
        self._seconds = math.inf if minutes is None else 60 * minutes

    def at(self, share: float) -> float:
        """By the monotonic clock."""
        return self._began + share * self._seconds

    @property
    def minutes(self) -> float:
        return (time.monotonic() - self._began) / 60
