"""A site's part in a forecasting study, and in the group's forecasts after it."""

import numpy as np

from wattshed.datasites.consent import days_asked
from wattshed.datasites.forecast import forecaster_for
from wattshed.datasites.hours import stored_hours
from wattshed.datasites.participation import Participation
from wattshed.datasites.queries import Query, Refused, require
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.curves import typical_week
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.forecasting.group import PAST_DAYS, home_share
from wattshed.models.forecasting.history import DAY, MAX_LEAD, WEEK, History, windows
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.model_file import Stored
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.sections import HOUR_S
from wattshed.protocol.tensors import Array, Tensors

NO_HISTORY = History(0, np.empty(0, np.float32), np.empty((2, 0), np.float32), np.empty(0))
WEATHER = ("weather_s", "outdoor_c")


def _require_one_day(query: Query) -> None:
    question = query.tensors
    shapes: dict[str, tuple[int | None, ...]] = {"hours_s": (None,)}
    if query.header.kind == "group_forecast":
        shapes |= {"past_days": (PAST_DAYS,)}
    if WEATHER[0] in question:
        shapes |= dict.fromkeys(WEATHER, (max(question[WEATHER[0]].size, 2),))
    require(question, shapes)
    hours_s = question["hours_s"]
    in_a_row = DAY - 1 <= len(hours_s) <= DAY + 1 and (np.diff(hours_s) == HOUR_S).all()
    if not in_a_row or hours_s[0] // (DAY * HOUR_S) != query.header.period:
        raise Refused("outside_plan")


class Forecasts(Participation):
    plan: ForecastPlan
    recipe: Forecasting

    def __init__(self, site: Site, request: Request, plan: ForecastPlan) -> None:
        super().__init__(site, request)
        self.plan = plan
        store = site.store.as_of(self.scope.imports)
        hours = stored_hours(store, self.scope.span_s, site.zone, plan.data.country)
        self.recipe = Forecasting(plan, hours.history if hours else NO_HISTORY, self.site_seed)

    def training_hours(self) -> History:
        return self.recipe.training

    def week_to_match(self) -> Array | None:
        """Never from test days, which the match would then be scored on."""
        training = self.recipe.training
        return typical_week(training) if np.isfinite(training.demand_w).sum() >= WEEK else None

    def own_model(self, shared: Tensors) -> tuple[Stored, Findings, Tensors]:
        own, dates = self.recipe.fine_tuned(shared), self.recipe.example_dates
        model = Forecaster.of(self.plan, own, dates[-1].item() if len(dates) else None)
        return model.stored(), Findings(), self.recipe.test_sums(shared, own)

    def extra_output(self, query: Query) -> Tensors:
        """For the group's forecast: from every reading so far, up to the start of the day asked."""
        _require_one_day(query)
        question, data = query.tensors, self.plan.data
        within = days_asked(self.site, data)[0], float(question["hours_s"][0])
        if (hours := stored_hours(self.site.store, within, self.site.zone, data.country)) is None:
            raise Refused("no_examples")
        history = hours.history
        forecaster = forecaster_for(self.kept.model_path, history)
        origins = len(history) - DAY * np.arange(PAST_DAYS + 1)
        usable = forecaster.can_start_at(history, origins)
        leads = np.maximum(hours.positions(question["hours_s"]) - len(history), 0)
        in_reach = leads.max() < MAX_LEAD
        true_w = windows(history.demand_w, origins, MAX_LEAD)[:, leads.clip(max=MAX_LEAD - 1)]
        if usable[0] and query.header.kind == "readiness":
            return {
                "read_until_s": np.array(hours.end_s),
                "in_reach": np.array(float(in_reach)),
                "whole_days": (usable & np.isfinite(true_w).all(axis=1))[1:].astype(float),
            }
        if not (usable[0] and in_reach):
            raise Refused("no_examples")
        if WEATHER[0] in question:
            history = hours.with_weather(*(question[name] for name in WEATHER))
        (mean_w, below_w, above_w), floors_w = forecaster.uncalibrated(history, origins, leads)
        share = home_share(mean_w, (below_w + above_w) / 2, true_w, question["past_days"])
        return share | {"exporters": np.array(float(floors_w[0, 0] < 0))}
