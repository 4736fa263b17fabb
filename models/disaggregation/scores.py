"""Scores of a disaggregation, built from sums so that homes can be pooled by adding them."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from wattshed.models.appliances import facts_of
from wattshed.models.disaggregation.examples import Series
from wattshed.protocol.tensors import Array

BAND_SHARE = 0.8
TAILS = (0.25, 0.15, 0.1, 0.06, 0.03, 0.01, 0.002)  # the bands that validation tries
SUMS = (
    "steps",
    "error_w",
    "squared_error_w",
    "true_w",
    "trivial_error_w",  # of always off, or of the home's own mean if that is less
    "daily_error_w",  # errors may cancel within a day
    "hits",
    "false_alarms",
    "misses",
    "in_band",
)
KWH_A_DAY_PER_W = 24 / 1000


class Score(BaseModel):
    mae_w: float
    always_off_mae_w: float
    trivial_mae_w: float
    rmse_w: float
    daily_error_kwh: float
    precision: float | None
    recall: float | None
    f1: float | None
    in_band: float | None  # of the steps at which it is said to run


class Scores(BaseModel):
    """By appliance, and the mean over appliances. An appliance that nobody meters is left out."""

    appliances: dict[str, Score]
    mean: Score

    @property
    def error(self) -> float | None:
        """Mean MAE as a share of always-off's: below 1 is better than guessing "off"."""
        baseline_w = self.mean.always_off_mae_w
        return self.mean.mae_w / baseline_w if baseline_w else None


def in_band_sums(
    estimate_w: Array, truth: Series, appliances: Sequence[str], band_w: Array
) -> Array:
    """Only steps said to be running count: the many plainly off would flatter any band."""
    inside = (band_w[0] <= truth.appliance_w) & (truth.appliance_w <= band_w[1])
    return np.asarray((inside & (estimate_w > facts_of(appliances).on_w)).sum(axis=0, dtype=float))


def score_sums(
    estimate_w: Array, truth: Series, appliances: Sequence[str], band_w: Array | None = None
) -> Array:
    """[len(SUMS), appliances], over the steps where both the estimate and the truth are known."""
    band_w = np.stack([estimate_w] * 2) if band_w is None else band_w
    in_band = in_band_sums(estimate_w, truth, appliances, band_w)
    known = np.isfinite(estimate_w) & np.isfinite(truth.appliance_w)
    estimate_w, true_w = np.where(known, estimate_w, 0), np.where(known, truth.appliance_w, 0)
    on_w = facts_of(appliances).on_w
    said_on, was_on = estimate_w > on_w, true_w > on_w
    error_w = estimate_w.astype(float) - true_w
    by_day_w = np.add.reduceat(error_w, np.unique(truth.date, return_index=True)[1])

    def total(term: Array) -> Array:
        return np.asarray(term.sum(axis=0, dtype=float))

    steps, all_true_w = total(known), total(true_w)
    steady_error_w = total(np.abs(true_w - all_true_w / np.maximum(steps, 1)) * known)
    errors_w = total(np.abs(error_w)), total(error_w**2)
    baselines_w = all_true_w, np.minimum(all_true_w, steady_error_w)
    counts = map(total, (said_on & was_on, said_on > was_on, said_on < was_on))
    return np.array([steps, *errors_w, *baselines_w, total(np.abs(by_day_w)), *counts, in_band])


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def scores_from(sums: Array, appliances: Sequence[str]) -> Scores | None:
    scores = {}
    for name, column in zip(appliances, sums.T, strict=True):
        of = dict(zip(SUMS, column.tolist(), strict=False))
        steps, hits, false_alarms, misses = (
            of["steps"],
            of["hits"],
            of["false_alarms"],
            of["misses"],
        )
        if steps:
            scores[name] = Score(
                mae_w=of["error_w"] / steps,
                always_off_mae_w=of["true_w"] / steps,
                trivial_mae_w=of["trivial_error_w"] / steps,
                rmse_w=(of["squared_error_w"] / steps) ** 0.5,
                daily_error_kwh=of["daily_error_w"] / steps * KWH_A_DAY_PER_W,
                precision=_ratio(hits, hits + false_alarms),
                recall=_ratio(hits, hits + misses),
                f1=_ratio(2 * hits, 2 * hits + false_alarms + misses),
                in_band=_ratio(of["in_band"], hits + false_alarms),
            )
    if not scores:
        return None
    mean = {}
    for measure in Score.model_fields:
        values = [getattr(score, measure) for score in scores.values()]
        known = [value for value in values if value is not None]
        mean[measure] = _ratio(sum(known), len(known))
    return Scores(appliances=scores, mean=Score.model_validate(mean))
