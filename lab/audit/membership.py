"""Guessing from a site's updates which days it holds, when coins have decided that."""

from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.random import Generator

from wattshed.datasites.days import by_day_of, midnights_s
from wattshed.datasites.mock import FIRST_DAY, mock_home
from wattshed.datasites.readings import MAINS, Readings
from wattshed.lab.audit.target import Home, exposed, observed_changes
from wattshed.lab.plans import at_budget
from wattshed.models.private.dp_sgd import step_rate
from wattshed.models.tasks import starting_weights
from wattshed.models.weights import load_weights
from wattshed.protocol.accounting import Days
from wattshed.protocol.guarantee import days_touched
from wattshed.protocol.plan import MAX_PRIVATE_DAYS, AnyPlan, DisaggregationPlan
from wattshed.protocol.sections import DAY_S, HOUR_S
from wattshed.protocol.tensors import Array

ROUNDS = 4  # several, so that noise which ignored the number of rounds would show
NUMBERS_A_ROUND = 2048
VARIANCES = np.geomspace(1e-5, 1e8, 80)  # of the noise, in units of the clip; the least is rounding
MAX_CANARY_STEPS = 3_000_000
SIMULATED_DAYS = 28
ODDNESS = 0.8


class Guesses(NamedTuple):
    beliefs: Array  # above zero for a day thought to be there
    truths: Array


def canary_home(plan: AnyPlan, count: int, rng: Generator) -> tuple[Home, Days]:
    """Mock days, each column scaled at random in each hour so that every day stands out."""
    interval_s, m = plan.data.interval_s, days_touched(plan)
    a_day = DAY_S // interval_s
    length = m * min(count, MAX_CANARY_STEPS // (m * a_day), MAX_PRIVATE_DAYS // m - 1) + m - 1
    owning = plan.data.appliances if isinstance(plan, DisaggregationPlan) else ()
    home = mock_home(interval_s=interval_s, steps=SIMULATED_DAYS * a_day, seed=[0], owning=owning)
    columns = {
        name: np.resize(home[name].to_numpy(float), length * a_day)
        * rng.lognormal(0, ODDNESS, length * 24).repeat(HOUR_S // interval_s)
        for name in (MAINS, *(f"{one}_w" for one in owning))
    }
    start_s = FIRST_DAY.timestamp() + interval_s * np.arange(length * a_day)
    readings = Readings(start_s, np.full(len(start_s), float(interval_s)), columns)
    return Home([readings], ZoneInfo("UTC")), Days(
        FIRST_DAY.date(), FIRST_DAY.date() + timedelta(length - 1)
    )


class Trial:
    """The attacker knows every reading, and lacks only the coins.

    One day in every m is in doubt, so no gradient reads two, and their effects on a sum add up.
    """

    def __init__(self, plan: AnyPlan, home: Home, days: Days) -> None:
        self.plan, self.home, self.days = exposed(plan, days, ROUNDS), home, days
        self.m, self.weights = days_touched(plan), starting_weights(self.plan)
        self.in_doubt = np.arange(self.m - 1, days.length, self.m)
        with_all = self._by_day(home)
        with_none = self._by_day(self._without(self.in_doubt)) if self.m > 1 else 0 * with_all
        effects = (
            np.add.reduceat(with_all - with_none, self.in_doubt)
            if len(self.in_doubt)
            else with_all[:0]
        )
        matters = effects.any(axis=1)
        self.in_doubt, self.effects = self.in_doubt[matters], effects[matters].astype(float)
        self.expected = with_all.sum(axis=0, dtype=float) - self.effects.sum(axis=0) / 2
        strengths, directions = np.linalg.eigh(self.effects @ self.effects.T)
        clear = strengths > VARIANCES[0] / 100
        self.strengths, self.directions = strengths[clear], directions[:, clear]

    def _by_day(self, home: Home) -> Array:
        """[days, numbers]: what each day adds to some of the sums, in units of the clip."""
        by_day = by_day_of(self.plan, home.imports, self.days, home.zone)
        load_weights(by_day.network, self.weights)
        self.names = by_day.trained
        taught = np.concat([np.full(self.weights[n].size, by_day.teaches(n)) for n in self.names])
        self.watched = np.random.default_rng(0).permutation(np.flatnonzero(taught))[
            :NUMBERS_A_ROUND
        ]
        rounds = np.empty((self.days.length, ROUNDS, len(self.watched)), np.float32)
        for step in range(ROUNDS):
            for days, flat in by_day.gradients(step):
                lengths = flat.norm(dim=1, keepdim=True).clamp(min=by_day.settings.clip)
                rounds[days, step] = flat[:, self.watched] / lengths
        return rounds.reshape(self.days.length, -1)

    def _without(self, days: Array) -> Home:
        edges_s, imports = midnights_s(self.days, self.home.zone), []
        for one in self.home.imports:
            gone = np.isin(np.searchsorted(edges_s, one.start_s, "right") - 1, days)
            columns = {name: np.where(gone, np.nan, values) for name, values in one.columns.items()}
            imports.append(Readings(one.start_s, one.duration_s, columns))
        return Home(imports, self.home.zone)

    def run(self, epsilon: float | None, rng: Generator) -> Guesses:
        plan, truths = at_budget(self.plan, epsilon), rng.random(len(self.in_doubt)) < 0.5
        assert plan.dp_sgd is not None
        each = observed_changes(plan, self._without(self.in_doubt[~truths]), self.weights)
        steps = [
            np.concat([one[name].ravel() for name in self.names]) / -step_rate(plan, n)
            for n, one in enumerate(each)
        ]
        seen = np.array(steps) * self.days.length / plan.dp_sgd.clip
        return Guesses(self._beliefs(seen[:, self.watched].ravel() - self.expected), truths)

    def _beliefs(self, surprise: Array) -> Array:
        """The best linear estimate of the coins, at the likeliest noise, whatever is claimed."""
        evidence = self.directions.T @ (self.effects @ surprise)
        along = evidence**2 / self.strengths
        elsewhere, spare = max(surprise @ surprise - along.sum(), 0), len(surprise) - len(along)
        spreads = self.strengths / 4 + VARIANCES[:, None]
        misfits = (np.log(spreads) + along / spreads).sum(axis=1)
        misfits += spare * np.log(VARIANCES) + elsewhere / VARIANCES
        return np.asarray(self.directions @ (evidence / spreads[misfits.argmin()]))
