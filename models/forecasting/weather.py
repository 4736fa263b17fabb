"""The part of a building's demand that outdoor temperature explains.

It is fitted to the building's own past, taken out before a network looks, and put back after. So
any model can use weather, though no study saw any.
"""

import numpy as np
from scipy.signal import lfilter

from wattshed.models.forecasting.history import DAY, MAX_LEAD, WEEK, History, windows
from wattshed.protocol.tensors import Array

HEATING_BELOW_C = 16.0
COOLING_ABOVE_C = 20.0
WALLS_KEEP = 0.93  # of the felt temperature, from one hour to the next
FIT_DAYS = 84
RIDGE = 0.02
HOURS_A_SAMPLE = 12  # neighbouring errors are alike, so hours overstate the evidence


def _drivers(history: History, outdoor_c: Array) -> Array:
    """[hours, 12]: degrees of heating and cooling, at once and delayed, by time of day."""
    hours, known = np.arange(len(outdoor_c)), np.isfinite(outdoor_c)
    weight = lfilter([1], [1, -WALLS_KEEP], known.astype(float))
    felt_c = lfilter([1], [1, -WALLS_KEEP], np.nan_to_num(outdoor_c)) / np.where(
        known, weight, np.nan
    )
    both_c = np.stack([outdoor_c, felt_c], 1)
    degrees = np.maximum(np.hstack([HEATING_BELOW_C - both_c, both_c - COOLING_ABOVE_C]), 0)
    angle = 2 * np.pi * (history.first_hour + hours) / DAY
    clock = np.stack([np.ones(len(hours)), np.sin(angle), np.cos(angle)], 1)
    return np.asarray((degrees[:, :, None] * clock[:, None]).reshape(len(hours), -1))


def _responses(drivers: Array, demand_w: Array) -> Array:
    """Watts per driver, from changes since the week before, in which habits cancel."""
    changes = np.column_stack([drivers, demand_w])
    changes = changes[WEEK:] - changes[:-WEEK]
    changes = changes[np.isfinite(changes).all(axis=1)]
    causes, effect = changes[:, :-1], changes[:, -1]
    gram = causes.T @ causes
    ridge = RIDGE * (gram.diagonal() + len(causes)) + 1
    responses = np.linalg.solve(gram + np.diag(ridge), causes.T @ effect)
    left = np.square(effect - causes @ responses).sum()
    explained = np.square(effect).sum() - left
    by_chance = left * (gram.diagonal() / (gram.diagonal() + ridge)).sum()
    by_chance *= HOURS_A_SAMPLE / max(len(causes), 1)
    return np.asarray(responses * (1 - by_chance / explained if explained > by_chance else 0))


def explained_w(history: History, origins: Array, hours: int) -> Array | None:
    """[origins, hours + MAX_LEAD], each fitted to the days before its own."""
    if history.outdoor_c is None:
        return None
    drivers = _drivers(history, history.outdoor_c).T
    midnights = origins - (history.first_hour + origins) % DAY
    explained = np.empty((len(origins), hours + MAX_LEAD), np.float32)
    for midnight in np.unique(midnights):
        start = np.array([midnight - FIT_DAYS * DAY])
        past = (windows(values, start, FIT_DAYS * DAY) for values in (drivers, history.demand_w))
        responses = _responses(*(values[..., 0, :].T.astype(float) for values in past))
        near = (
            responses @ windows(drivers, np.array([midnight - hours]), hours + DAY + MAX_LEAD)[:, 0]
        )
        known = np.isfinite(near)
        near[~known] = near[known].mean() if known.any() else 0
        today = midnights == midnight
        explained[today] = windows(near, origins[today] - midnight, hours + MAX_LEAD)
    return explained
