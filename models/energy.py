"""Moving power between time grids without making or losing energy."""

import numpy as np

from wattshed.protocol.tensors import Array


def mean_power_w(start_s: Array, end_s: Array, power_w: Array, edges_s: Array) -> Array:
    """Mean power between each pair of edges, from spells of steady power that may overlap."""
    if not len(start_s):
        return np.zeros(len(edges_s) - 1)
    times_s = np.concatenate([end_s, start_s])
    order = np.argsort(times_s, kind="stable")
    times_s = times_s[order]
    level_w = np.cumsum(np.concatenate([-power_w, power_w])[order], dtype=np.float64)
    energy_j = np.concatenate([[0.0], np.cumsum(level_w[:-1] * np.diff(times_s))])
    return np.asarray(np.diff(np.interp(edges_s, times_s, energy_j)) / np.diff(edges_s))
