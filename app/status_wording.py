"""Words and tables on how sites and rounds stand, which the terminal and the dashboard share."""

import time
from collections.abc import Sequence

from wattshed.app.wording import Rows, figure
from wattshed.orchestrator.progress import Awaiting, Round
from wattshed.orchestrator.requests import SiteStatus, site_statuses
from wattshed.orchestrator.study import Study
from wattshed.protocol.errors import RelayAway

WHY = {
    "invited": "its invitation is unused",
    "enrolled": "it has not been asked",
    "sent": "it has not fetched the request",
    "waiting": "its owner has not decided",
    "offline": "it approved, and missed its last deadline",
}


def heard_statuses(study: Study, *, syncing: bool = True) -> tuple[list[SiteStatus], str]:
    """And what to say if the relay is away."""
    try:
        return site_statuses(study, syncing=syncing), ""
    except RelayAway as cause:
        return site_statuses(study, syncing=False), f"{cause} This is what was last heard."


def status_rows(study: Study, sites: Sequence[SiteStatus]) -> Rows:
    awaiting, offline = study.awaited(), set(study.progress().offline)
    awaited = {n: f"awaited: {why}" for n, why in awaiting.sites.items()} if awaiting else {}
    return [
        {
            "Site": one.label,
            "State": state,
            "Reason": awaited.get(one.label) or one.reason or WHY.get(state, ""),
            "Offers": " ".join(one.columns),
        }
        for one in sites
        for state in ["offline" if one.state == "approved" and one.label in offline else one.state]
    ]


def awaiting_line(awaiting: Awaiting) -> str:
    left_s, count = max(awaiting.until_s - time.time(), 0), len(awaiting.sites)
    return f"In {awaiting.title}, {count} sites are awaited for up to {left_s:,.0f} s more."


def round_line(done: Round, rounds: int) -> str:
    line = f"Round {done.number}/{rounds}  sites {done.sites_answered}/{done.sites_asked}"
    if done.loss is None:
        return line
    return f"{line}  loss {done.loss:.3f}  error {figure(done.validation_error, '.0%')}"
