"""A site's demand as the curves that clustering compares: hourly, z-scored, one per period."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from wattshed.models.forecasting.history import DAY, WEEK, History, weekdays, windows
from wattshed.protocol.masking import LARGEST_NARROW
from wattshed.protocol.plan import Plan
from wattshed.protocol.tensors import Array, Tensors

ENOUGH_HOURS = 2 * WEEK  # of a long period; a shorter one needs half


def z_scored(demand_w: Array) -> Array:
    known = demand_w[np.isfinite(demand_w)].astype(np.float64)
    centre, spread = (known.mean(), known.std()) if len(known) else (0, 0)
    return np.asarray((demand_w - centre) / (spread or 1))


def hours_of_week(hours: Array) -> Array:
    return np.asarray(weekdays(hours // DAY) * DAY + hours % DAY)


def typical_week(history: History) -> Array:
    """The mean at each hour from Monday. One never read takes that hour's mean on other days."""
    demand = z_scored(history.demand_w)
    known = np.flatnonzero(np.isfinite(demand))
    hours = hours_of_week(history.first_hour + known)
    counts = np.bincount(hours, minlength=WEEK).reshape(-1, DAY)
    sums = np.bincount(hours, demand[known], minlength=WEEK).reshape(-1, DAY)
    by_hour = sums.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    return np.where(counts, sums / np.maximum(counts, 1), by_hour).ravel()


def nearest(curve: Array, centroids: Array) -> int:
    return int(np.square(centroids - curve).sum(axis=1).argmin())


@dataclass(frozen=True)
class Curves:
    values: Array  # [periods, hours], zero past the end of a shorter period
    known: Array  # [periods]: whether enough of the period was read

    def labels(self, question: Tensors) -> Tensors:
        """For each search, which of its centroids is nearest."""
        periods, counts = question["periods"].astype(int), question["counts"].astype(int)
        each = np.split(question["centroids"], np.cumsum(counts)[:-1])
        found = map(nearest, self.values[periods], each, strict=True)
        return {"labels": np.where(self.known[periods], list(found), -1.0)}

    def sums(self, question: Tensors) -> Tensors:
        """This site's share of each cluster's sums: of curves, or of distances to its centroid."""
        periods, counts, labels = (question[n].astype(int) for n in ("periods", "counts", "labels"))
        member = (labels >= 0) & self.known[periods]
        rows, curves = (np.cumsum(counts) - counts + labels)[member], self.values[periods[member]]
        curves = curves.clip(-LARGEST_NARROW, LARGEST_NARROW)
        if "centroids" in question:
            terms = {"distances": np.linalg.norm(curves - question["centroids"][rows], axis=1)}
        else:
            terms = {"curves": curves, "squares": np.square(curves).sum(axis=1)}
        answer = {name: np.zeros((counts.sum(), *term.shape[1:])) for name, term in terms.items()}
        for name, term in terms.items():
            answer[name][rows] = term
        return answer


def weekly_curve(training: History) -> Curves:
    return Curves(typical_week(training)[None], np.array([np.isfinite(training.demand_w).any()]))


def _period_curve(seen: History, start: int, end: int) -> tuple[Array, bool]:
    """Takes wall-clock hours. A gap takes the site's typical value for that hour."""
    (curve,) = windows(z_scored(seen.demand_w), np.array([start - seen.first_hour]), end - start)
    read = np.isfinite(curve)
    known = bool(read.sum() >= min(len(read) / 2, ENOUGH_HOURS))
    if known and not read.all():
        curve = np.where(read, curve, typical_week(seen)[hours_of_week(np.arange(start, end))])
    return np.nan_to_num(curve), known


def curves_of(training: History, plan: Plan) -> Curves:
    """Each period's from the training hours up to its own end."""
    if not (edges := plan.period_edges):
        return weekly_curve(training)
    curves = Curves(np.zeros(plan.curves_shape), np.zeros(len(edges) - 1, bool))
    hours = (np.array(edges, "M8[D]").astype(int) * DAY).tolist()
    for period, (start, end) in enumerate(pairwise(hours)):
        seen = training.until(end - training.first_hour)
        curves.values[period, : end - start], curves.known[period] = _period_curve(seen, start, end)
    return curves
