"""Outdoor temperatures at moments, as the hours that a forecast uses."""

from datetime import UTC, datetime

import numpy as np

from wattshed.protocol.errors import InputError
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array

MAX_STEP_S = 6 * HOUR_S
PAST_DAYS_NEEDED = 21
MAX_GAP_SHARE = 0.25


def temperatures_c(times_s: Array, outdoor_c: Array, hours_s: Array) -> Array:
    """In the middle of each hour, by straight lines. A long stretch between moments is a gap."""
    middles_s = hours_s + HOUR_S / 2
    after = np.searchsorted(times_s, middles_s).clip(1, len(times_s) - 1)
    inside = np.abs(middles_s - middles_s.clip(times_s[0], times_s[-1])) <= HOUR_S
    near = times_s[after] - times_s[after - 1] <= MAX_STEP_S
    return np.where(inside & near, np.interp(middles_s, times_s, outdoor_c), np.nan)


def require_weather(times_s: Array, outdoor_c: Array, hours_s: Array) -> None:
    """It must cover the hours to forecast, and enough before them to learn its effect from."""
    missing = np.isnan(temperatures_c(times_s, outdoor_c, hours_s))
    if missing.any():
        when = datetime.fromtimestamp(hours_s[missing][0], UTC)
        raise InputError(
            f"The weather has no temperature near {when:%Y-%m-%d %H:%M} UTC. It must cover every "
            f"hour to forecast, with a row at least every {MAX_STEP_S // HOUR_S} hours."
        )
    before_s = hours_s[0] - HOUR_S * np.arange(1, 24 * PAST_DAYS_NEEDED + 1)
    if np.isnan(temperatures_c(times_s, outdoor_c, before_s)).mean() > MAX_GAP_SHARE:
        raise InputError(
            f"The weather must also cover the {PAST_DAYS_NEEDED} days before the forecast, since "
            "its effect is learnt from past readings. Add earlier rows."
        )
