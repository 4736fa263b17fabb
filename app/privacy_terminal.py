"""What the commands print about a site's budget and receipts."""

from wattshed.app.printing import print_table
from wattshed.app.site_wording import receipt_rows
from wattshed.datasites.plain_words import balance_rows, cap_in_words
from wattshed.datasites.site import Site
from wattshed.datasites.statement import Statement


def print_budget(statement: Statement) -> None:
    print(cap_in_words(statement.cap))
    if statement.balance:
        print_table(balance_rows(statement.balance), numbers=True)
    print(
        "Any other day has its whole budget."
        if statement.balance
        else "No private study has spent or reserved any."
    )
    if unprotected := statement.unprotected_studies:
        print(f"Outside the cap, with no limit on what they reveal: {', '.join(unprotected)}.")


def print_receipts(site: Site, statement: Statement, last: int) -> None:
    if rows := receipt_rows(site, statement.receipts[-last:]):
        print_table(rows)
    print(f"Receipts shown: {len(rows)} of {len(statement.receipts)}.")
