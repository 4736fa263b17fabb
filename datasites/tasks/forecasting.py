"""A site's part in a forecasting study, and in the group's forecasts after it."""

import numpy as np

from wattshed.datasites.consent import days_asked
from wattshed.datasites.forecast import forecaster_for
from wattshed.datasites.hours import stored_hours
from wattshed.datasites.participation import Participation, require
from wattshed.datasites.release import Query, Refused
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.forecasting.forecaster import Forecaster
from wattshed.models.forecasting.group import PAST_DAYS, home_share
from wattshed.models.forecasting.history import DAY, MAX_LEAD, History, windows
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.model_file import Stored
from wattshed.protocol.masking import GROUP, KEY_BYTES
from wattshed.protocol.plan import HOUR_S, ForecastPlan
from wattshed.protocol.tensors import Tensors

NO_HISTORY = History(0, np.empty(0, np.float32), np.empty((2, 0), np.float32), np.empty(0))
WEATHER = ("weather_s", "outdoor_c")


def _require_one_day(query: Query) -> None:
    question = query.tensors
    shapes: dict[str, tuple[int | None, ...]] = {"hours_s": (None,)}
    if query.header.kind == "group_forecast":
        shapes[GROUP] = (None, KEY_BYTES)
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

    def hourly(self, *, training_only: bool) -> History:
        return self.recipe.training if training_only else self.recipe.history

    def own_model(self, shared: Tensors) -> tuple[Stored, list[str], Tensors]:
        own = self.recipe.fine_tuned(shared)
        return Forecaster.of(self.plan, own).stored(), [], self.recipe.test_sums(shared, own)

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
        if not forecaster.can_start_at(history, origins[:1])[0]:
            raise Refused("no_examples")
        if query.header.kind == "readiness":
            return {"key": self.public_key, "read_until_s": np.array(hours.end_s)}
        leads = np.maximum(hours.positions(question["hours_s"]) - len(history), 0)
        if leads.max() >= MAX_LEAD:
            raise Refused("no_examples")
        if WEATHER[0] in question:
            history = hours.with_weather(*(question[name] for name in WEATHER))
        (mean_w, below_w, above_w), _ = forecaster.uncalibrated(history, origins, leads)
        true_w = windows(history.demand_w, origins, MAX_LEAD)[:, leads]
        return home_share(mean_w, (below_w + above_w) / 2, true_w)
