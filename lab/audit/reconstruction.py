"""Rebuilding hourly readings from the update of one example and one step: the worst case."""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np
from pydantic import BaseModel

from wattshed.datasites.days import daily_hours
from wattshed.datasites.readings import LOAD, MAINS
from wattshed.lab.audit.target import Home, exposed, observed_changes
from wattshed.lab.audit.traps import InTheDisaggregator, InTheForecaster
from wattshed.lab.plans import at_budget, revised
from wattshed.models.forecasting.history import DAY, windows
from wattshed.models.tasks import starting_weights
from wattshed.protocol.accounting import Days
from wattshed.protocol.plan import AnyPlan, ForecastPlan
from wattshed.protocol.tensors import Array

RECOGNISABLE = 0.5


class Rebuilt(BaseModel):
    true_w: list[float]
    rebuilt_w: list[float]
    error: float  # RMS, as a share of a flat line's at the true mean: near 0 is a perfect copy

    @property
    def verdict(self) -> str:
        return "succeeds" if self.error < RECOGNISABLE else "fails"


def _two_days(
    homes: Iterable[tuple[Home, Days]], column: str, hours: int
) -> tuple[Home, Days, Array]:
    """The first two in a row that are whole, and whose first `hours` vary."""
    for home, days in homes:
        history, starts = daily_hours(home.imports, days, home.zone, None, column)
        pairs_w = windows(history.demand_w, starts[:-1], 2 * DAY).reshape(-1, 2, DAY)
        usable = np.isfinite(pairs_w).all(axis=(1, 2)) & (pairs_w[..., :hours].std(axis=2) > 1).all(
            axis=1
        )
        for first in np.flatnonzero(usable).tolist():
            return (
                home,
                Days(days.first + timedelta(first), days.first + timedelta(first + 1)),
                pairs_w[first],
            )
    raise ValueError("no home has two whole days in a row")


class Reconstruction:
    """The analyst picks the task's default network, trains all its layers, and sets a trap."""

    def __init__(self, plan: AnyPlan, homes: Iterable[tuple[Home, Days]]) -> None:
        forecasts = isinstance(plan, ForecastPlan)
        self.trap = trap = InTheForecaster() if forecasts else InTheDisaggregator()
        self.home, days, pair_w = _two_days(homes, MAINS if forecasts else LOAD, trap.hours)
        self.day_before_w, self.true_w = pair_w[0], pair_w[1, : trap.hours]
        plan = revised(plan, model=None, dp_sgd={"examples_a_day": 1, "layers": "all"})
        self.plan = revised(
            exposed(plan, days if forecasts else Days(days.last, days.last), 1), **trap.settings
        )

    def run(self, epsilon: float | None) -> Rebuilt:
        weights = self.trap.laid_in(starting_weights(self.plan))
        (changes,) = observed_changes(at_budget(self.plan, epsilon), self.home, weights)
        rebuilt_w = self.trap.caught_w(changes, self.day_before_w)
        error = np.sqrt(np.square(rebuilt_w - self.true_w).mean()) / self.true_w.std()
        return Rebuilt(true_w=self.true_w.tolist(), rebuilt_w=rebuilt_w.tolist(), error=error)
