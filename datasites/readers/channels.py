"""What every format is read into: series as the file states them, not yet made sense of."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from wattshed.datasites.readers.answers import Answers
from wattshed.datasites.readers.meaning import Meaning
from wattshed.datasites.readings import Notes
from wattshed.protocol.tensors import Array


@dataclass(frozen=True, eq=False)
class Timing:
    """In the file's order. A time that the clocks skip is NaN."""

    times_s: Array
    ends_s: Array | None = None  # where the file gives both
    are_ends: bool = False
    guess: str = ""  # why they count as starts or ends, if the file does not say
    zone: ZoneInfo | None = None  # that they were read in, if the file names none
    skipped: str = ""  # the first time that the clocks skip
    among_s: Array | None = None  # sorted: its own times, and those of series it takes turns with

    @cached_property
    def order(self) -> Array | slice:
        if (np.diff(self.times_s) > 0).all():
            return slice(None)
        return np.argsort(self.times_s, kind="stable")[: np.isfinite(self.times_s).sum()]


@dataclass(frozen=True, eq=False)
class Channel:
    label: str
    meaning: Meaning
    timing: Timing
    values: Array
    unit: str | None = None
    meter: str = ""
    column: str | None = None  # of the readings, where the file names it as we do
    is_register: bool | None = None  # where the format says
    is_state: bool = False  # it reports on change
    fault: str | None = None  # which matters only if the channel is used

    @cached_property
    def has_values(self) -> bool:
        return bool(self.fault) or bool(np.isfinite(self.values).any())


class Source(NamedTuple):
    """One file, worksheet or member of an archive."""

    kind: str  # under which a site remembers answers
    answers: Answers
    channels: list[Channel]
    notes: Notes
