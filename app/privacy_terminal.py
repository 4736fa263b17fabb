"""What the commands print about a site's budget and receipts."""

from wattshed.app.printing import print_table
from wattshed.datasites.plain_words import balance_rows
from wattshed.datasites.site import Site
from wattshed.datasites.statement import Statement
from wattshed.protocol.accounting import best_guess_share, mu_squared_of
from wattshed.protocol.receipts import Receipt
from wattshed.protocol.times import local_time


def print_budget(statement: Statement) -> None:
    cap = statement.cap
    share = best_guess_share(mu_squared_of(cap.epsilon, cap.delta))
    print(
        f"Your cap is {cap}, over all studies and analysts. At the cap, a guess between two "
        f"versions of one day is right at most {100 * share:.0f} times in 100."
    )
    if statement.balance:
        print_table(balance_rows(statement.balance), numbers=True)
    print(
        "Any other day has its whole budget."
        if statement.balance
        else "No private study has spent or reserved any."
    )
    if unprotected := statement.unprotected_studies:
        print(f"Outside the cap, with no limit on what they reveal: {', '.join(unprotected)}.")


def _charge(receipt: Receipt) -> str:
    if charge := receipt.charge:
        return f"μ² {charge.mu_squared:.3g} on {charge.days}"
    return "no privacy" if receipt.cost == "unprotected" else "public"


def print_receipts(site: Site, statement: Statement, last: int) -> None:
    names = site.analyst_names()
    rows = [
        {
            "No.": str(one.number),
            "Time": local_time(one.time_s, site.zone),
            "To": names.get(one.recipient, one.recipient[:8]),
            "Study": one.parcel.study,
            "Kind": one.parcel.kind + f" {one.parcel.round}" * bool(one.parcel.round),
            "Bytes": f"{one.parcel.size:,}",
            "Charge": _charge(one),
        }
        for one in (link.receipt() for link in statement.receipts[-last:])
    ]
    if rows:
        print_table(rows)
    print(f"Receipts shown: {len(rows)} of {len(statement.receipts)}.")
