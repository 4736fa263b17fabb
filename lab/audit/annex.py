"""`audit report`: the technical annex of a data protection impact assessment."""

from collections import Counter
from typing import Any
from zoneinfo import ZoneInfo

from wattshed.datasites.plain_words import balance_rows, privacy_in_words, what_leaves
from wattshed.datasites.statement import Statement
from wattshed.lab.audit.evidence import Evidence, plan_of
from wattshed.lab.audit.pages import page_from
from wattshed.lab.audit.verifying import verdict_rows, verify
from wattshed.protocol.errors import InputError
from wattshed.protocol.guarantee import whole_charges
from wattshed.protocol.request import Files, digest_of
from wattshed.protocol.sections import DELTA
from wattshed.protocol.times import local_time

UTC = ZoneInfo("UTC")

Rows = list[dict[str, str]]


def _consents(statements: list[Statement], study: str) -> Rows:
    return [
        {
            "Site": site.name,
            "Time (UTC)": local_time(one.time_s, UTC),
            "Decision": one.decision + " by a standing rule" * one.by_rule,
            "Until (UTC)": local_time(one.expires_s, UTC) if one.expires_s else "",
            "Also agreed to": ", ".join(one.extras),
            "Reason": one.reason,
        }
        for site in statements
        for request in site.requests
        if request.study == study
        for one in request.decisions
    ]


def _flows(statements: list[Statement], study: str) -> Rows:
    counts, sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for receipt in (link.receipt() for site in statements for link in site.receipts):
        if receipt.parcel.study == study:
            counts[kind := (receipt.parcel.kind, receipt.cost)] += 1
            sizes[kind] += receipt.parcel.size
    return [
        {
            "Kind": kind,
            "Cost": cost,
            "Messages": f"{count:,}",
            "KB": f"{sizes[kind, cost] / 1000:,.1f}",
        }
        for (kind, cost), count in counts.items()
    ]


def _section(study: str, files: Files, statements: list[Statement]) -> dict[str, Any] | None:
    if (plan := plan_of(files)) is None:
        return None
    return {
        "name": study,
        "plan": plan,
        "digest": digest_of(files),
        "leaves": what_leaves(plan, files),
        "privacy": privacy_in_words(plan, DELTA),
        "mechanisms": [
            {
                "Release": kind,
                "Days read": str(one.days),
                "Times": str(one.steps),
                "Sensitivity": f"{one.sensitivity:.4g}",
                "Noise σ": f"{one.sigma:.4g}",
                "μ² in all": f"{one.mu_squared:.4g}",
            }
            for kind, one in whole_charges(plan).items()
        ],
        "consents": _consents(statements, study),
        "flows": _flows(statements, study),
    }


def annex_of(evidence: Evidence) -> bytes:
    """On the studies given, or else on all that the sites were asked to join."""
    statements = evidence.statements
    submitted = {one.name: one.files for study in evidence.studies if (one := study.submission())}
    asked = {one.study: one.files for site in statements for one in site.requests}
    sections = [_section(*one, statements) for one in (submitted or asked).items()]
    if not any(sections):
        raise InputError("No study has been submitted here. Run `wattshed study submit` first.")
    verification = verify(evidence)
    return page_from(
        "annex.html",
        title="Annex to a data protection impact assessment",
        studies=list(filter(None, sections)),
        budgets=[
            {"Site": site.name} | row | {"Cap": f"{site.cap.epsilon:g}"}
            for site in statements
            for row in balance_rows(site.balance)
        ],
        verification=verification,
        verdicts=verdict_rows(verification),
    )
