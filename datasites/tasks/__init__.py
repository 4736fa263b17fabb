"""What differs between the tasks in a site's answers."""

from wattshed.datasites.participation import Participation
from wattshed.datasites.requests import Request
from wattshed.datasites.site import Site
from wattshed.datasites.tasks.disaggregating import Disaggregating
from wattshed.datasites.tasks.forecasting import Forecasts
from wattshed.protocol.plan import ForecastPlan


def participation_in(site: Site, request: Request) -> Participation:
    plan = request.plan()
    if isinstance(plan, ForecastPlan):
        return Forecasts(site, request, plan)
    return Disaggregating(site, request, plan)
