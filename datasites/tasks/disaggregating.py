"""A site's part in a disaggregation study."""

import numpy as np

from wattshed.datasites.estimates import OTHER, estimates_of
from wattshed.datasites.hours import history_of_load
from wattshed.datasites.participation import Participation
from wattshed.datasites.queries import Query, require
from wattshed.datasites.readings import LOAD, MAINS, SUPPLIES, local_dates, times_s_of
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.models.answers import ENERGY, TRACE_DAYS, UNKNOWN_W
from wattshed.models.curves import typical_week
from wattshed.models.disaggregation.examples import Series
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.disaggregation.scores import KWH_A_DAY_PER_W
from wattshed.models.forecasting.history import History
from wattshed.models.model_file import Stored
from wattshed.protocol.plan import DisaggregationPlan
from wattshed.protocol.tensors import Array, Tensors


class Disaggregating(Participation):
    plan: DisaggregationPlan
    recipe: Disaggregation

    def __init__(self, site: Site, request: Request, plan: DisaggregationPlan) -> None:
        super().__init__(site, request)
        self.plan, columns = plan, plan.data.appliance_columns
        store = site.store.as_of(self.scope.imports)
        self.grid = store.on_grid(self.scope.span_s, plan.data.interval_s, [*SUPPLIES, *columns])
        dates = local_dates(self.grid, site.zone)
        series = Series(self.grid[LOAD].to_numpy(), self.grid[columns].to_numpy(), dates)
        self.recipe = Disaggregation(plan, series, self.site_seed)

    def training_hours(self) -> History:
        return history_of_load(self.grid.iloc[: max(self.recipe.training.stop, 1)], self.site.zone)

    def week_to_match(self) -> Array:
        """From all days, since the mains is an input on test days too."""
        return typical_week(history_of_load(self.grid, self.site.zone))

    def own_model(self, shared: Tensors) -> tuple[Stored, Findings, Tensors]:
        outcome = self.recipe.finish(shared)
        self.kept.save_estimates(estimates := estimates_of(self.grid, outcome.model))
        return outcome.model.stored(), estimates.findings, outcome.test_sums

    def scores(self) -> Tensors:
        if "group_energy" not in self.plan.outputs:
            return super().scores()
        mean_w = self.kept.estimates().uses.astype(float).mean().clip(lower=0)
        kwh = mean_w.reindex([*self.plan.data.appliance_columns, OTHER]) * KWH_A_DAY_PER_W
        return super().scores() | {ENERGY: np.array([kwh.fillna(0), kwh.notna()], float)}

    def extra_output(self, query: Query) -> Tensors:
        """The traces."""
        require(query.tensors, {})
        steps = TRACE_DAYS * 86_400 // self.plan.data.interval_s
        # With `other_w`, the sum would give away the solar and battery readings.
        table = self.kept.estimates().table.tail(steps).dropna(subset=OTHER)
        table = table.reindex(columns=[MAINS, *self.plan.data.appliance_columns])
        return {
            "time_s": times_s_of(table),
            "power_w": table.fillna(UNKNOWN_W).to_numpy(np.float32),
        }
