"""Pauses that grow while trouble lasts."""

import random


class Backoff:
    def __init__(self, first_s: float, longest_s: float) -> None:
        self._first_s, self._longest_s, self._pause_s = first_s, longest_s, 0.0

    def next_s(self) -> float:
        """At random, so that a street does not return in one instant after a power cut."""
        self._pause_s = min(max(1.5 * self._pause_s, self._first_s), self._longest_s)
        return self._pause_s * random.uniform(0.7, 1)

    def reset(self) -> None:
        self._pause_s = 0.0
