"""Words and tables on a site's files and receipts, which the terminal and the dashboard share."""

from zoneinfo import ZoneInfo

from wattshed.app.wording import Rows
from wattshed.datasites.consent import live_rules
from wattshed.datasites.inspection import Inspection
from wattshed.datasites.site import Site
from wattshed.protocol.receipts import Link, Receipt
from wattshed.protocol.times import local_time


def inspection_facts(found: Inspection) -> dict[str, str]:
    zone = ZoneInfo(found.timezone)
    first, end = (f"{one.astimezone(zone):%F %T}" for one in (found.first, found.end))
    columns = [
        f"{name.removesuffix('_w')} {kwh:,.2f} kWh" for name, kwh in found.column_kwh.items()
    ]
    return {
        "Span": f"{first} to {end}, {zone.key}",
        "Interval": f"{found.interval_s:g} s, {found.rows:,} rows",
        "Mains": f"{found.import_kwh:,.2f} kWh imported, {found.export_kwh:,.2f} exported",
        "Other meters": ", ".join(columns) or "none",
        "Assumed": "\n".join(found.assumed) or "nothing",
        "Repaired": "\n".join(found.repaired) or "nothing",
        "Problems": "\n".join(found.problems[len(found.repaired) :]) or "none",
    }


def rule_lines(site: Site) -> dict[str, str]:
    """By analyst."""
    return {
        analyst: f"{site.enrolment(analyst)}, until {local_time(rule.expires_s, site.zone)}, "
        + ("with or without privacy" if rule.accepts_no_privacy else "private studies only")
        for analyst, rule in live_rules(site).items()
    }


def _charge(receipt: Receipt) -> str:
    if charge := receipt.charge:
        return f"μ² {charge.mu_squared:.3g} on {charge.days}"
    return "no privacy" if receipt.cost == "unprotected" else "public"


def receipt_rows(site: Site, links: list[Link]) -> Rows:
    names = site.analyst_names()
    return [
        {
            "No.": str(one.number),
            "Time": local_time(one.time_s, site.zone),
            "To": names.get(one.recipient, one.recipient[:8]),
            "Study": one.parcel.study,
            "Kind": one.parcel.kind + f" {one.parcel.round}" * bool(one.parcel.round),
            "Bytes": f"{one.parcel.size:,}",
            "Charge": _charge(one),
        }
        for one in (link.receipt() for link in links)
    ]
