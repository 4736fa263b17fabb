"""Working out a site's answers in one approved study: the part that both tasks share."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from wattshed.datasites.finishing import Offer, keep_as_offered, keep_own, offer_in
from wattshed.datasites.queries import Query, Refused, require
from wattshed.datasites.requests import Request
from wattshed.datasites.results import Kept
from wattshed.datasites.site import Site
from wattshed.models.answers import is_sound_search, no_scores
from wattshed.models.curves import Curves, curves_of, nearest, weekly_curve
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.forecasting.history import History
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.model_file import Stored
from wattshed.models.schedule import Schedule
from wattshed.models.weights import weights_of
from wattshed.protocol.messages import BY_TYPICAL_WEEK, CLUSTERING, MASKED
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.tensors import Array, Shapes, Tensors, shapes_of


class Participation(ABC):
    plan: AnyPlan
    recipe: Disaggregation | Forecasting

    def __init__(self, site: Site, request: Request) -> None:
        assert request.approval is not None
        self.site, self.scope = site, request.approval.scope
        self.kept = Kept(request.folder(site))
        self.site_seed = zlib.crc32(site.name.encode())

    @abstractmethod
    def training_hours(self) -> History:
        """The training days' readings by the hour."""

    @abstractmethod
    def week_to_match(self) -> Array | None:
        """The typical week that picks among clusters, if the study's days give one."""

    @abstractmethod
    def own_model(self, shared: Tensors) -> tuple[Stored, Findings, Tensors]:
        """The site's own model, what to tell its owner, and the test sums."""

    @abstractmethod
    def extra_output(self, query: Query) -> Tensors:
        """The answer to a query that comes after the finish."""

    @cached_property
    def _weight_shapes(self) -> Shapes:
        return shapes_of(weights_of(self.recipe.network))

    @cached_property
    def _curves(self) -> Curves:
        return curves_of(self.training_hours(), self.plan)

    @cached_property
    def _schedule(self) -> Schedule:
        clusters = self.plan.clustering.method != "basic"
        has_curve = self._curves.known if clusters else np.ones(1, bool)
        return Schedule(self.plan, self.recipe.example_dates, has_curve)

    def answer(self, query: Query) -> Tensors:
        header, question = query.header, query.tensors
        if header.kind in CLUSTERING:
            return self._clustering(query)
        match header.kind:
            case "train":
                require(question, self._weight_shapes)
                if (lesson := self._schedule.lesson(header.round)) is None:
                    raise Refused("no_examples")
                return self.recipe.update(question, lesson, header.round)
            case "validate":
                require(question, self._weight_shapes)
                return {"validation": self.recipe.validation_sums(question)}
            case "finish":
                self.finish(offer_in(query, self.plan, self._weight_shapes))
                return {}
            case "score":
                require(question, {})
                return self.scores()
        return self.extra_output(query)

    def scores(self) -> Tensors:
        sums = self.kept.results().test_sums
        return {name: np.array(sums[name]) for name in no_scores(self.plan)}

    def _clustering(self, query: Query) -> Tensors:
        kind, question, trains_in = query.header.kind, query.tensors, self._schedule.trains_in
        if not trains_in.any():
            raise Refused("no_examples")
        if kind == "roll_call":
            require(question, {})
            return {"trains_in": trains_in.astype(np.float32)}
        if not is_sound_search(self.plan, kind, question):
            raise Refused("outside_plan")
        curves = replace(self._curves, known=trains_in)
        if kind in BY_TYPICAL_WEEK:
            curves = weekly_curve(self.training_hours())
        return curves.sums(question) if kind in MASKED else curves.labels(question)

    def finish(self, offer: Offer) -> None:
        week = offer.weeks[0] if len(offer.weeks) == 1 else self.week_to_match()
        if week is None:
            keep_as_offered(self.kept, self.plan, offer)
        else:
            place = nearest(week, offer.weeks)
            own = self.own_model(offer.models[place])
            keep_own(self.kept, self.plan, offer.first_cluster + place, own)
