"""Working out a site's answers in one approved study: the part that both tasks share."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from wattshed.datasites.release import Query, Refused, masker_of
from wattshed.datasites.requests import Request
from wattshed.datasites.results import HomeResults, Kept
from wattshed.datasites.site import Site
from wattshed.models.answers import is_sound_search, no_scores, scores_of
from wattshed.models.curves import Curves, curves_of, nearest, weekly_curve
from wattshed.models.disaggregation.findings import Findings
from wattshed.models.disaggregation.recipe import Disaggregation
from wattshed.models.forecasting.history import WEEK, History
from wattshed.models.forecasting.recipe import Forecasting
from wattshed.models.model_file import WEEKS, ModelFile, Stored
from wattshed.models.schedule import Schedule
from wattshed.models.tasks import shared_model
from wattshed.models.weights import weights_of
from wattshed.protocol.messages import BY_TYPICAL_WEEK, CLUSTERING, MASKED
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.tensors import Array, Shapes, Tensors, flaw_in, shapes_of, under


def require(question: Tensors, shapes: Shapes) -> None:
    if flaw_in(question, shapes):
        raise Refused("outside_plan")


class Participation(ABC):
    plan: AnyPlan
    recipe: Disaggregation | Forecasting

    def __init__(self, site: Site, request: Request) -> None:
        assert request.approval is not None
        self.site, self.scope = site, request.approval.scope
        self.kept = Kept(request.folder(site))
        self.site_seed = zlib.crc32(site.name.encode())
        self.public_key = masker_of(site, request).public_key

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
                return self._finish(question, header.cluster)
        return self.extra_output(query)

    def _clustering(self, query: Query) -> Tensors:
        kind, question, trains_in = query.header.kind, query.tensors, self._schedule.trains_in
        if not trains_in.any():
            raise Refused("no_examples")
        if kind == "roll_call":
            require(question, {})
            return {"key": self.public_key, "trains_in": trains_in.astype(np.float32)}
        if not is_sound_search(self.plan, kind, question):
            raise Refused("outside_plan")
        curves = replace(self._curves, known=trains_in)
        if kind in BY_TYPICAL_WEEK:
            curves = weekly_curve(self.training_hours())
        return curves.sums(question) if kind in MASKED else curves.labels(question)

    def _finish(self, question: Tensors, first_cluster: int) -> Tensors:
        """A site with a cluster is offered that one model. Any other is offered all, and picks."""
        weeks = question.get(WEEKS, np.empty(0))
        require({WEEKS: weeks}, {WEEKS: (None, WEEK)})
        if not 0 < len(weeks) <= self.plan.clustering.most_clusters:
            raise Refused("outside_plan")
        offered = [under(str(place), question) for place in range(len(weeks))]
        for weights in offered:
            require(weights, self._weight_shapes)
        plan, week = self.plan, weeks[0] if len(weeks) == 1 else self.week_to_match()
        cluster, findings = None, Findings()
        if week is not None:
            place = nearest(week, weeks)
            model, findings, sums = self.own_model(offered[place])
            cluster, file = first_cluster + place, ModelFile(plan.task, [model])
        else:  # it will be matched by all its readings, each time it is used
            sums = no_scores(plan)
            file = ModelFile(plan.task, [shared_model(plan, one) for one in offered], weeks)
        file.save(self.kept.model_path)
        self.kept.save_results(
            HomeResults(
                task=plan.task,
                title=plan.about.title,
                interval_s=plan.data.interval_s,
                cluster=cluster,
                findings=findings,
                scores=scores_of(plan, sums),
            )
        )
        return {name: sums[name] for name in no_scores(plan)}  # the plan lists no others
