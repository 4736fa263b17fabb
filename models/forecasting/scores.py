"""Scores of a forecast, built from sums so that sites can be pooled by adding them."""

import numpy as np
from pydantic import BaseModel

from wattshed.models.forecasting.history import DAY, WEEK, History, windows
from wattshed.protocol.tensors import Array

HORIZONS = ("next_hour", "day_ahead")
BASELINES = ("last_hour", "last_week", "seven_day_mean")
SUMS = ("sites", "z_mse", "share_of_baseline", "hours", "squared_error_w", "error_w", "covered")
# So that one odd site, such as a home that stood empty until the test, cannot swamp the rest.
MAX_SHARE_OF_BASELINE = 3.0
MAX_Z_MSE = 10.0


class Score(BaseModel):
    mse: float | None  # each site's on its own z-scores, averaged over sites
    rmse_w: float
    mae_w: float
    coverage: float | None  # of the 10% to 90% band


class ForecastScores(BaseModel):
    next_hour: Score | None
    day_ahead: Score | None
    error: float | None  # MSE as a share of the seven-day mean's, averaged over sites and horizons


def baselines_w(history: History, origins: Array, hours: int) -> dict[str, Array]:
    """[origins, hours] for each, up to a day. Where a lag is a gap, a simpler one stands in."""
    known = np.flatnonzero(np.isfinite(history.demand_w))
    latest = known[np.maximum(np.searchsorted(known, origins) - 1, 0)]
    last_w = history.demand_w[latest, None].repeat(hours, 1)
    days_w = windows(history.demand_w, origins - WEEK, WEEK).reshape(-1, 7, DAY)[..., :hours]
    counts = np.isfinite(days_w).sum(axis=1)
    mean_w = np.where(counts, np.nansum(days_w, axis=1) / np.maximum(counts, 1), last_w)
    week_w = np.where(np.isnan(days_w[:, 0]), mean_w, days_w[:, 0])
    return dict(zip(BASELINES, (last_w, week_w, mean_w), strict=True))


def score_sums(
    true_w: Array, mean_w: Array, baseline_w: Array, spread_w: float, covered: Array | None = None
) -> Array:
    """[len(SUMS)], over the hours that were read. A site that never varied has no z-scores."""
    known = np.isfinite(true_w)
    if not known.any():
        return np.zeros(len(SUMS))
    error_w = np.abs(mean_w - true_w)[known].astype(float)
    squared = np.square(error_w).sum()
    share = squared / max(np.square(baseline_w - true_w)[known].sum(dtype=float), 1.0)
    own = (
        (1, min(squared / known.sum() / spread_w**2, MAX_Z_MSE), min(share, MAX_SHARE_OF_BASELINE))
        if spread_w
        else (0, 0, 0)
    )
    inside = 0 if covered is None else covered[known].sum()
    return np.array([*own, known.sum(), squared, error_w.sum(), inside], float)


def scores_from(sums: Array) -> ForecastScores | None:
    """Takes [len(SUMS), len(HORIZONS)]."""
    scores: dict[str, Score | None] = dict.fromkeys(HORIZONS)
    for horizon, column in zip(HORIZONS, sums.T, strict=True):
        sites, z_mse, _, hours, squared_error_w, error_w, covered = column.tolist()
        if hours:
            scores[horizon] = Score(
                mse=z_mse / sites if sites else None,
                rmse_w=(squared_error_w / hours) ** 0.5,
                mae_w=error_w / hours,
                coverage=covered / hours or None,
            )
    sites, _, shares = sums.sum(axis=1)[:3]
    error = shares / sites if sites else None
    return ForecastScores(**scores, error=error) if any(scores.values()) else None
