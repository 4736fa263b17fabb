"""What differs between tasks, and between kinds of study, in a site's answers."""

from typing import Protocol

from wattshed.datasites.participation import Participation
from wattshed.datasites.queries import Query
from wattshed.datasites.requests import Request, Scope
from wattshed.datasites.site import Site
from wattshed.datasites.tasks.custom import CustomPart
from wattshed.datasites.tasks.disaggregating import Disaggregating
from wattshed.datasites.tasks.forecasting import Forecasts
from wattshed.protocol.plan import ForecastPlan
from wattshed.protocol.tensors import Tensors


class Part(Protocol):
    scope: Scope

    def answer(self, query: Query) -> Tensors: ...


def participation_in(site: Site, request: Request) -> Participation:
    plan = request.plan()
    if isinstance(plan, ForecastPlan):
        return Forecasts(site, request, plan)
    return Disaggregating(site, request, plan)


def part_in(site: Site, request: Request) -> Part:
    if request.plan().dp_sgd:
        from wattshed.datasites.tasks.private import PrivatePart  # Opacus takes a second to load

        return PrivatePart(site, request, lambda: participation_in(site, request))
    return (CustomPart if request.plan().custom else participation_in)(site, request)
