"""Rebuilding a day's hourly mains from the update of one example and one step: the worst case.

The attacker knows all else that the site holds, and searches for readings whose gradient points
the way that the update does.
"""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np
import torch
from pydantic import BaseModel
from scipy.optimize import least_squares

from wattshed.datasites.days import by_day_of, daily_hours
from wattshed.lab.audit.target import Home, clipped, exposed, observed_sums, taught_names
from wattshed.lab.plans import at_budget
from wattshed.models.forecasting.history import DAY, windows
from wattshed.models.tasks import starting_weights
from wattshed.models.weights import load_weights
from wattshed.protocol.accounting import Days
from wattshed.protocol.plan import HOUR_S, AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Array

TRIES, EVALUATIONS = 8, 25
NUMBERS_MATCHED = 4096
NUDGE = 0.005  # of the day before's mean, to find slopes by
FOUND = 1e-4  # a misfit this small ends the search
RECOGNISABLE = 0.5


class Rebuilt(BaseModel):
    true_w: list[float]
    rebuilt_w: list[float]
    error: float  # RMS, as a share of a flat line's at the true mean: near 0 is a perfect copy

    @property
    def verdict(self) -> str:
        return "succeeds" if self.error < RECOGNISABLE else "fails"


def _whole_day(homes: Iterable[tuple[Home, Days]]) -> tuple[Home, Days]:
    """The first that follows a whole one, and varies. It comes with that day before."""
    for home, days in homes:
        history, starts = daily_hours(home.imports, days, home.zone, None)
        pairs_w = windows(history.demand_w, starts[:-1], 2 * DAY)
        usable = (pairs_w[:, DAY:].std(axis=1) > 1) & (np.abs(pairs_w[:, :DAY]).mean(axis=1) > 1)
        for first in np.flatnonzero(usable & (np.diff(starts, append=0)[1:] == DAY)).tolist():
            return home, Days(days.first + timedelta(first), days.first + timedelta(first + 1))
    raise ValueError("no home has two whole days in a row")


class Reconstruction:
    def __init__(self, plan: AnyPlan, homes: Iterable[tuple[Home, Days]]) -> None:
        self.home, pair = _whole_day(homes)
        settings, days = {"examples_a_day": 1, "layers": "all"}, Days(pair.last, pair.last)
        if isinstance(plan, ForecastPlan):
            days, settings = pair, settings | {"context_days": 1}
        data = {"country": None} if days == pair else {"interval_s": HOUR_S}
        self.plan = exposed(plan, days, 1, dp_sgd=settings, data=data)
        self.by_day = by_day_of(self.plan, self.home.imports, days, self.home.zone)
        load_weights(self.by_day.network, starting_weights(self.plan))
        self.day, self.names = range(days.length - 1, days.length), taught_names(self.by_day)
        self._held_w = self.by_day.mains_w(self.day.start)
        self.true_w = self._held_w.copy()
        before_w = daily_hours(self.home.imports, pair, self.home.zone, None).history.demand_w[:DAY]
        self.unit_w = float(np.abs(before_w).mean())

    def _gradients(self, candidates: Array) -> Array:
        each = []
        for candidate in candidates:
            self._held_w[:] = candidate * self.unit_w
            each.append(self.by_day.examples(self.day, 0))
        examples = [torch.cat(part) for part in zip(*each, strict=True)]
        return clipped(self.by_day, self.by_day.gradients_of(examples, len(candidates), 0))

    def run(self, epsilon: float | None) -> Rebuilt:
        (seen,) = observed_sums(at_budget(self.plan, epsilon), self.home, self.names)
        rng = np.random.default_rng(0)
        watched = rng.permutation(len(seen))[:NUMBERS_MATCHED]

        def misfit(candidate: Array) -> Array:
            return np.asarray(self._gradients(candidate[None])[0, watched] - seen[watched])

        def slopes(candidate: Array) -> Array:
            nudged = self._gradients(candidate + NUDGE * np.eye(DAY + 1, DAY))[:, watched]
            return np.asarray((nudged[:-1] - nudged[-1]).T / NUDGE, float)

        fits = []
        for _ in range(TRIES):
            start = rng.lognormal(0, 0.2, DAY)
            fits.append(least_squares(misfit, start, slopes, max_nfev=EVALUATIONS, ftol=1e-4))
            if fits[-1].cost < FOUND * np.square(seen[watched]).sum():
                break
        rebuilt_w = min(fits, key=lambda fit: fit.cost).x * self.unit_w
        error = np.sqrt(np.square(rebuilt_w - self.true_w).mean()) / self.true_w.std()
        return Rebuilt(true_w=self.true_w.tolist(), rebuilt_w=rebuilt_w.tolist(), error=error)
