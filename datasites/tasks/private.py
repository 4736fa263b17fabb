"""A site's part in a private study.

Whether it answers, and in what shape, follows from the plan, the query and its column names alone.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from wattshed.datasites.days import by_day_of, daily_hours, midnights_s
from wattshed.datasites.finishing import keep_as_offered, offer_in
from wattshed.datasites.participation import Participation
from wattshed.datasites.queries import Query, Refused, require
from wattshed.datasites.readings import LOAD, Readings, columns_read
from wattshed.datasites.requests import Request
from wattshed.datasites.results import Kept
from wattshed.datasites.site import Site
from wattshed.models.answers import ERRORS, is_sound_search
from wattshed.models.private.choice import noised_choice
from wattshed.models.private.dp_sgd import ByDay
from wattshed.models.tasks import starting_weights
from wattshed.protocol.accounting import Days
from wattshed.protocol.guarantee import scored_days, sigma_of, training_days
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.tensors import Shapes, Tensors, shapes_of


class PrivatePart:
    def __init__(self, site: Site, request: Request, at_home: Callable[[], Participation]) -> None:
        """`at_home` reads whole histories. It fine-tunes, and nothing of it is released."""
        assert request.approval is not None
        self.site, self.plan, self.scope = site, request.plan(), request.approval.scope
        self.kept, self.at_home = Kept(request.folder(site)), at_home
        self.store = site.store.as_of(self.scope.imports)

    def _imports(self, days: Days) -> list[Readings]:
        edges_s = midnights_s(days, self.site.zone)
        return list(self.store.readings(columns_read(self.plan), (edges_s[0], edges_s[-1])))

    def _by_day(self, days: Days) -> ByDay[Any]:
        return by_day_of(self.plan, self._imports(days), days, self.site.zone)

    @cached_property
    def training(self) -> ByDay[Any]:
        return self._by_day(training_days(self.plan))

    @cached_property
    def _weight_shapes(self) -> Shapes:
        return shapes_of(starting_weights(self.plan))

    def answer(self, query: Query) -> Tensors:
        kind, question = query.header.kind, query.tensors
        if kind == "finish":
            return self._finish(query)
        if not self.training.has_meters:
            raise Refused("no_examples")
        if kind == "match":
            return self._choice(question)
        require(question, self._weight_shapes)
        if kind == "train":
            return self.training.update(question, query.header.round)
        return {ERRORS: self._by_day(scored_days(self.plan)).score(question)}

    def _choice(self, question: Tensors) -> Tensors:
        plan, days = self.plan, training_days(self.plan)
        if not is_sound_search(plan, "match", question) or len(question["counts"]) != 1:
            raise Refused("outside_plan")
        country = plan.data.country if isinstance(plan, ForecastPlan) else None
        hours = daily_hours(self._imports(days), days, self.site.zone, country, LOAD)
        choice = noised_choice(hours, question["centroids"], sigma_of(plan, "match"))
        return {"labels": np.array([float(choice)])}

    def _finish(self, query: Query) -> Tensors:
        offer = offer_in(query, self.plan, self._weight_shapes)
        try:
            self.at_home().finish(offer)
        except Exception:  # telling the analyst that it failed would tell of the readings
            self.site.log_failure(f"{query.header.study}, fine-tuning")
            keep_as_offered(self.kept, self.plan, offer)
        return {}
