"""Scores of a disaggregation, built from sums so that homes can be pooled by adding them."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from wattshed.models.appliances import facts_of
from wattshed.protocol.tensors import Array

SUMS = ("steps", "error_w", "squared_error_w", "true_w", "hits", "false_alarms", "misses")


class Score(BaseModel):
    mae_w: float
    always_off_mae_w: float
    rmse_w: float
    precision: float | None
    recall: float | None
    f1: float | None


class Scores(BaseModel):
    """By appliance, and the mean over appliances. An appliance that nobody meters is left out."""

    appliances: dict[str, Score]
    mean: Score

    @property
    def error(self) -> float | None:
        """Mean MAE as a share of always-off's: below 1 is better than guessing "off"."""
        baseline_w = self.mean.always_off_mae_w
        return self.mean.mae_w / baseline_w if baseline_w else None


def score_sums(estimate_w: Array, true_w: Array, appliances: Sequence[str]) -> Array:
    """[len(SUMS), appliances], over the steps where both the estimate and the truth are known."""
    known = np.isfinite(estimate_w) & np.isfinite(true_w)
    estimate_w, true_w = np.where(known, estimate_w, 0), np.where(known, true_w, 0)
    on_w = facts_of(appliances).on_w
    said_on, was_on = estimate_w > on_w, true_w > on_w
    error_w = np.abs(estimate_w - true_w)
    terms = known, error_w, error_w**2, true_w, said_on & was_on, said_on > was_on, said_on < was_on
    return np.array([term.sum(axis=0, dtype=np.float64) for term in terms])


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def scores_from(sums: Array, appliances: Sequence[str]) -> Scores | None:
    scores = {}
    for name, column in zip(appliances, sums.T, strict=True):
        steps, error_w, squared_error_w, true_w, hits, false_alarms, misses = column.tolist()
        if steps:
            scores[name] = Score(
                mae_w=error_w / steps,
                always_off_mae_w=true_w / steps,
                rmse_w=(squared_error_w / steps) ** 0.5,
                precision=_ratio(hits, hits + false_alarms),
                recall=_ratio(hits, hits + misses),
                f1=_ratio(2 * hits, 2 * hits + false_alarms + misses),
            )
    if not scores:
        return None
    mean = {}
    for measure in Score.model_fields:
        values = [getattr(score, measure) for score in scores.values()]
        known = [value for value in values if value is not None]
        mean[measure] = _ratio(sum(known), len(known))
    return Scores(appliances=scores, mean=Score.model_validate(mean))
