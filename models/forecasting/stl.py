"""Causal STL: each hour's trend, season and remainder, from the week that ends with that hour."""

from functools import cache

import numpy as np

from wattshed.models.forecasting.history import DAY, WEEK
from wattshed.protocol.tensors import Array


@cache
def stl_filters() -> Array:
    """[WEEK, 3]. Without robust weights STL is linear, so its answers to impulses are all of it."""
    from statsmodels.tsa.seasonal import STL  # takes a second to load

    fits = (STL(impulse, period=DAY).fit() for impulse in np.eye(WEEK))
    return np.array([(fit.trend[-1], fit.seasonal[-1], fit.resid[-1]) for fit in fits])
