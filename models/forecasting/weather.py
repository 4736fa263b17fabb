"""The part of a building's demand that outdoor temperature explains.

It is fitted to the building's own past, taken out before a network looks, and put back after. So
any model can use weather, though no study saw any.
"""

import numpy as np
import pandas as pd

from wattshed.models.forecasting.history import DAY, MAX_LEAD, WEEK, History, windows
from wattshed.protocol.tensors import Array

HEATING_BELOW_C = 16.0
COOLING_ABOVE_C = 20.0
WALLS_KEEP = 0.93  # of the felt temperature, from one hour to the next
FIT_HOURS = 12 * WEEK
RIDGE = 0.02
DRIVERS = 12
DOUBTS = 2  # standard errors within which a fit counts as chance


def _drivers(outdoor_c: Array) -> Array:
    """From a midnight. [hours, DRIVERS]: heating and cooling degrees, at once and delayed."""
    felt_c = pd.Series(outdoor_c).ewm(alpha=1 - WALLS_KEEP).mean().to_numpy()
    both_c = np.stack([outdoor_c, felt_c], 1)
    degrees = np.maximum(np.hstack([HEATING_BELOW_C - both_c, both_c - COOLING_ABOVE_C]), 0)
    angle = 2 * np.pi * np.arange(len(outdoor_c)) / DAY
    by_time_of_day = np.stack([np.ones(len(angle)), np.sin(angle), np.cos(angle)], 1)
    return np.asarray((degrees[:, :, None] * by_time_of_day[:, None]).reshape(len(angle), -1))


def _responses(drivers: Array, demand_w: Array) -> Array:
    """Watts per driver, from changes since the week before, in which habits cancel.

    Slow drifts in use can mimic weather. So the fit counts only as far as it reliably predicts
    each week when that week is left out.
    """
    changes = np.diff(np.column_stack([drivers, demand_w]).reshape(-1, WEEK, DRIVERS + 1), axis=0)
    known = np.isfinite(changes).all(axis=2, keepdims=True)
    changes = np.where(known, changes, 0)
    by_week = changes.mT @ changes
    without_each = by_week.sum(axis=0) - np.concat([by_week, 0 * by_week[:1]])
    grams = without_each[:, :-1, :-1]
    ridges = np.eye(DRIVERS) * (RIDGE * (grams + known.sum()) + 1)
    *held_out, responses = np.linalg.solve(grams + ridges, without_each[:, :-1, -1:])
    predicted = (changes[..., :-1] @ np.array(held_out))[..., 0]
    agreement, size = (predicted * changes[..., -1]).sum(axis=1), np.square(predicted).sum(axis=1)
    if not size.any():
        return np.zeros(DRIVERS)
    share = agreement.sum() / size.sum()
    doubt = np.sqrt(np.square(agreement - share * size).sum()) / size.sum()
    doubt *= DOUBTS + DOUBTS**2 / np.count_nonzero(size)  # few weeks show their own scatter poorly
    trust = min(share, 1) * (1 - (doubt / share) ** 2) if share > doubt else 0
    return np.asarray(responses[:, 0] * trust)


def explained_w(history: History, origins: Array, hours: int) -> Array | None:
    """[origins, hours + MAX_LEAD], each fitted to the days before its own."""
    if history.outdoor_c is None:
        return None
    midnights = origins - (history.first_hour + origins) % DAY
    explained = np.empty((len(origins), hours + MAX_LEAD), np.float32)
    back = max(hours, FIT_HOURS)
    for midnight in np.unique(midnights)[:, None]:
        drivers = _drivers(windows(history.outdoor_c, midnight - back, back + DAY + MAX_LEAD)[0])
        (demand_w,) = windows(history.demand_w, midnight - FIT_HOURS, FIT_HOURS)
        effect_w = drivers @ _responses(drivers[back - FIT_HOURS : back], demand_w)
        known = np.isfinite(effect_w)
        effect_w[~known] = effect_w[known].mean() if known.any() else 0
        today = midnights == midnight
        explained[today] = windows(
            effect_w, origins[today] - midnight + back - hours, hours + MAX_LEAD
        )
    return explained
