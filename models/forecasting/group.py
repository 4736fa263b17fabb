"""A group's total for one day, from sums over its homes. Powers are in kW, to keep sums small.

Homes err together when the weather turns, so adding their variances gives too narrow a band. It
is calibrated instead on the group's own errors, over past days forecast from as far ahead.
"""

import numpy as np

from wattshed.models.forecasting import band
from wattshed.protocol.tensors import Array, Shapes, Tensors

GROUP_SIZE = 15
PAST_DAYS = 32
MIN_PAST_DAYS = 5
W_PER_KW = 1000.0


def group_shapes(hours: int) -> Shapes:
    today = dict.fromkeys(("mean_kw", "squared_mean_kw", "reach_kw"), (hours,))
    return (
        today | {"exporters": ()} | dict.fromkeys(("errors_kw", "reaches_kw"), (PAST_DAYS, hours))
    )


def days_to_sum(whole_days: Array) -> Array:
    """From [homes, PAST_DAYS]. A past day that few homes have would show their own errors."""
    return np.asarray(whole_days.sum(axis=0) >= max(GROUP_SIZE, len(whole_days) / 2))


def home_share(mean_w: Array, reach_w: Array, true_w: Array, days: Array) -> Tensors:
    """Each is [1 + PAST_DAYS, hours], the day asked for first. `reach_w` is half the band.

    Of the past, only whole days among `days` count.
    """
    mean_kw, reach_kw = mean_w / W_PER_KW, reach_w / W_PER_KW
    errors_kw = true_w[1:] / W_PER_KW - mean_kw[1:]
    counted = (np.isfinite(errors_kw).all(axis=1) & (days > 0))[:, None]
    return {
        "mean_kw": mean_kw[0],
        "squared_mean_kw": mean_kw[0] ** 2,
        "reach_kw": reach_kw[0],
        "errors_kw": np.where(counted, errors_kw, 0),
        "reaches_kw": np.where(counted, reach_kw[1:], 0),
    }


def _stretch(total: Tensors) -> float:
    """With too few past days, the band that holds even if all homes err the same way."""
    usable = (total["reaches_kw"] > 0).all(axis=1)
    if (days := usable.sum()) < MIN_PAST_DAYS:
        return 1.0
    shares = np.abs(total["errors_kw"][usable]) / total["reaches_kw"][usable]
    # A little more, since a few days rarely include the worst.
    return float(np.quantile(shares, (band.HIGH - band.LOW) * (days + 0.25) / days))


def group_total_w(total: Tensors, counted: int, homes: int) -> tuple[Array, Array]:
    """The mean over all `homes`, and the band's reach. Absent homes count as typical ones."""
    absent, typical_kw = homes - counted, total["mean_kw"] / counted
    between = np.maximum(total["squared_mean_kw"] - counted * typical_kw**2, 0) / (counted - 1)
    guessing_kw = band.NORMAL_REACH * np.sqrt(between * absent * homes / counted)
    erring_kw = _stretch(total) * total["reach_kw"] * homes / counted
    return typical_kw * homes * W_PER_KW, np.hypot(guessing_kw, erring_kw) * W_PER_KW
