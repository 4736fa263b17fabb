"""Rebuilding hourly readings from the update of one example and one step: the worst case."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from wattshed.datasites.days import daily_hours, daily_series
from wattshed.lab.audit.outcomes import Rebuilt
from wattshed.lab.audit.target import Home, exposed, observed_changes
from wattshed.lab.audit.traps import InTheDisaggregator, InTheForecaster
from wattshed.lab.plans import at_budget, revised
from wattshed.models.disaggregation.examples import without_outliers
from wattshed.models.forecasting.history import DAY, windows
from wattshed.models.tasks import starting_weights
from wattshed.protocol.accounting import Days
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Array


def _hourly_w(plan: AnyPlan, home: Home, days: Days) -> Array:
    """[days, DAY], as the network would read them. An hour that would not train it is a gap."""
    if isinstance(plan, ForecastPlan):
        history, starts = daily_hours(home.imports, days, home.zone, None)
        return windows(history.demand_w, starts[:-1], DAY)
    hourly_w = np.full((days.length, DAY), np.nan)
    for row, day in zip(
        hourly_w, daily_series(home.imports, days, home.zone, plan.data), strict=True
    ):
        if len(day) == DAY:
            labelled = np.isfinite(without_outliers(day, plan.data.appliances).appliance_w).any(
                axis=1
            )
            row[labelled] = day.load_w[labelled]
    return hourly_w


def _two_days(
    plan: AnyPlan, homes: Iterable[tuple[Home, Days]], hours: int
) -> tuple[Home, Days, Array]:
    """The first two in a row that are whole, and whose first `hours` vary."""
    for home, days in homes:
        hourly_w = _hourly_w(plan, home, days)
        usable = np.isfinite(hourly_w).all(axis=1) & (hourly_w[:, :hours].std(axis=1) > 1)
        for first in np.flatnonzero(usable[:-1] & usable[1:]).tolist():
            pair = Days(days.first + timedelta(first), days.first + timedelta(first + 1))
            return home, pair, hourly_w[first : first + 2]
    raise ValueError("no home has two whole days in a row")


class Reconstruction:
    """The analyst picks the task's default network, trains all its layers, and sets a trap."""

    def __init__(self, plan: AnyPlan, homes: Iterable[tuple[Home, Days]]) -> None:
        forecasts = isinstance(plan, ForecastPlan)
        self.trap = trap = InTheForecaster() if forecasts else InTheDisaggregator()
        plan = revised(plan, model=None, dp_sgd={"examples_a_day": 1, "layers": "all"})
        plan = revised(plan, **trap.settings)
        self.home, days, pair_w = _two_days(plan, homes, trap.hours)
        self.day_before_w, self.true_w = pair_w[0], pair_w[1, : trap.hours]
        self.plan = exposed(plan, days if forecasts else Days(days.last, days.last), 1)

    def run(self, epsilon: float | None) -> Rebuilt:
        weights = self.trap.laid_in(starting_weights(self.plan))
        (changes,) = observed_changes(at_budget(self.plan, epsilon), self.home, weights)
        rebuilt_w = self.trap.caught_w(changes, self.day_before_w)
        error = np.sqrt(np.square(rebuilt_w - self.true_w).mean()) / self.true_w.std()
        return Rebuilt(true_w=self.true_w.tolist(), rebuilt_w=rebuilt_w.tolist(), error=error)
