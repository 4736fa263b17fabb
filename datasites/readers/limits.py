"""What every reader refuses or repairs, whatever the format."""

import numpy as np

from wattshed.datasites.readings import Notes
from wattshed.models.answers import LAST_TIME_S
from wattshed.protocol.tensors import Array

MAX_FILE_BYTES = 5 * 10**9
MAX_NESTING = 3
MAX_MEMBERS = 2000
MAX_COLUMNS = 10_000
MAX_SERIES = 10_000
MAX_CELLS = 500_000_000
MAX_SUB_METERS = 64
MAX_SPAN_YEARS = 30
MAX_POWER_W = 1e8


class Unreadable(Exception):
    """The cause and the fix, to follow the file's name."""


class NoReadings(Unreadable):
    """Some other kind of file, which in an archive is passed over."""


class Scant(Unreadable):
    """A series with no unit, or a single reading. Beside a good mains it is passed over."""


def require_within(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise Unreadable(f"it has over {limit:,} {what}. Split it, and add each part")


def check_span(times_s: Array) -> None:
    first_s, last_s = times_s.min(), times_s.max()
    if not 0 <= first_s <= last_s < LAST_TIME_S:
        raise Unreadable(
            "it has a time before 1970 or after 2099. Mend or remove the row with the wrong date"
        )
    if last_s - first_s > MAX_SPAN_YEARS * 365.25 * 86_400:
        first, last = np.array([first_s, last_s]).astype(np.int64).astype("datetime64[s]")
        raise Unreadable(
            f"it runs from {first} to {last}, over {MAX_SPAN_YEARS} years. "
            "Mend or remove the row with the wrong date"
        )


def without_absurd(name: str, values: Array, notes: Notes) -> Array:
    absurd = np.abs(values) > MAX_POWER_W
    if not absurd.any():
        return values
    notes.repair(f"{name}: {absurd.sum():,} impossible values are treated as gaps")
    return np.where(absurd, np.nan, values)
