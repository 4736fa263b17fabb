"""A site's noised choice among public centroids, each a typical week."""

from itertools import pairwise

import numpy as np

from wattshed.models.curves import hours_of_week, z_scored
from wattshed.models.forecasting.history import DAY, DatedHistory
from wattshed.models.private.noise import noised, unit_sum
from wattshed.protocol.tensors import Array


def votes(dated: DatedHistory, centroids: Array) -> Array:
    """Over all days, how much more a day's shape is like each centroid than like the rest."""
    history, starts = dated
    likeness = np.zeros((len(starts) - 1, len(centroids)))
    for day, (start, end) in enumerate(pairwise(starts.tolist())):
        read = start + np.flatnonzero(np.isfinite(history.demand_w[start:end]))
        if len(read) >= DAY / 2:
            theirs = centroids[:, hours_of_week(history.first_hour + read)]
            likeness[day] = np.array(list(map(z_scored, theirs))) @ z_scored(history.demand_w[read])
    return unit_sum(likeness - likeness.mean(axis=1, keepdims=True))


def noised_choice(dated: DatedHistory, centroids: Array, sigma: float) -> int:
    return int(noised(votes(dated, centroids), sigma).argmax())
