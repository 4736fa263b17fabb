"""Working out a site's answers in one approved study, with the installed recipe."""

import zlib

import numpy as np
import pandas as pd

from wattshed.datasites.estimates import OTHER, estimates_table
from wattshed.datasites.readings import LOAD
from wattshed.datasites.release import Query, Refused
from wattshed.datasites.requests import Request
from wattshed.datasites.results import HomeResults, Kept
from wattshed.datasites.site import Site
from wattshed.models.disaggregation import Disaggregation
from wattshed.models.examples import Series
from wattshed.models.networks import starting_weights
from wattshed.models.task import TRACE_DAYS, UNKNOWN_W, Task
from wattshed.protocol.tensors import Tensors, flaw_in, shapes_of


class Participation:
    def __init__(self, site: Site, request: Request) -> None:
        assert request.approval is not None
        self.plan = plan = request.plan()
        self.kept = Kept(request.folder(site))
        self.weight_shapes = shapes_of(starting_weights(plan))
        columns = plan.data.appliance_columns
        self.scope = scope = request.approval.scope
        self.grid = site.store.as_of(scope.imports).on_grid(
            scope.span_s, plan.data.interval_s, columns
        )
        local_times = pd.DatetimeIndex(self.grid.index).tz_convert(site.zone)
        dates = local_times.tz_localize(None).to_numpy().astype("M8[D]")
        series = Series(self.grid[LOAD].to_numpy(), self.grid[columns].to_numpy(), dates)
        self.recipe = Disaggregation(plan, series, site_seed=zlib.crc32(site.name.encode()))

    def answer(self, query: Query) -> Tensors:
        kind, weights = query.header.kind, query.weights
        if flaw_in(weights, {} if kind == "traces" else self.weight_shapes):
            raise Refused("outside_plan")
        match kind:
            case "train":
                if not len(self.recipe.examples):
                    raise Refused("no_examples")
                return self.recipe.update(weights, query.header.round)
            case "validate":
                return {"validation": self.recipe.validation_sums(weights)}
            case "finish":
                return self._finish(weights)
            case "traces":
                return self._traces()

    def _finish(self, weights: Tensors) -> Tensors:
        outcome, data = self.recipe.finish(weights), self.plan.data
        results = HomeResults(
            title=self.plan.about.title,
            interval_s=data.interval_s,
            untrained=outcome.model.untrained,
            scores=Task(self.plan).scores(outcome.test_sums),
        )
        outcome.model.save(self.kept.model_path)
        self.kept.save(results, estimates_table(self.grid, outcome.estimate_w, data.appliances))
        return outcome.test_sums if "scores" in self.plan.outputs else {}

    def _traces(self) -> Tensors:
        steps = TRACE_DAYS * 86_400 // self.plan.data.interval_s
        # With `other_w`, the sum would give away the solar and battery readings.
        table = self.kept.estimates().tail(steps).dropna(subset=OTHER).drop(columns=OTHER)
        time_s = pd.DatetimeIndex(table.index).tz_convert(None).to_numpy().astype("M8[s]")
        return {
            "time_s": time_s.astype(np.float64),
            "power_w": table.fillna(UNKNOWN_W).to_numpy(np.float32),
        }
