"""`audit verify`: a site's chain, against itself, its owner's consent and the analyst's record."""

from collections import defaultdict
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from wattshed.datasites.explanation import RELEASE_WORDS
from wattshed.datasites.statement import Statement
from wattshed.lab.audit.checks import (
    Record,
    answer_problems,
    chain_problems,
    record_problems,
    request_problems,
)
from wattshed.lab.audit.evidence import Evidence
from wattshed.lab.audit.recomputing import recomputed_epsilon
from wattshed.protocol.accounting import covers, stretches
from wattshed.protocol.receipts import Receipt, Received
from wattshed.protocol.request import Files
from wattshed.protocol.times import local_time

AGREEMENT = 0.02
PROBLEMS_TOLD = 10


@dataclass(frozen=True)
class Verdict:
    site: str
    receipts: int
    matched: int  # with a line of an analyst's record
    ledger_epsilon: float  # of the day that has spent most
    recomputed_epsilon: float
    cap: float
    unprotected: list[str]
    problems: list[str]


@dataclass(frozen=True)
class Verification:
    verdicts: list[Verdict]
    problems: list[str]  # with the analysts' records
    unchecked_sites: int  # in those records, with no statement to check

    @property
    def caveats(self) -> list[str]:
        notes = {
            "Where no study's record matches, a chain that its site has rewritten would pass.": (
                not all(one.matched for one in self.verdicts)
            ),
            f"Sites that answered the analyst and were not named: {self.unchecked_sites}.": (
                self.unchecked_sites
            ),
        }
        return [note for note, holds in notes.items() if holds]

    @property
    def all_problems(self) -> list[str]:
        by_site = [
            f"{one.site}: {problem}"
            for one in self.verdicts
            for problem in one.problems[:PROBLEMS_TOLD]
        ]
        return by_site + self.problems[:PROBLEMS_TOLD]


def verdict_rows(verification: Verification) -> list[dict[str, str]]:
    """Each ε is that of the site's most spent day."""
    return [
        {
            "Site": one.site,
            "Receipts": str(one.receipts),
            "In the analyst's record": str(one.matched),
            "Ledger's ε": f"{one.ledger_epsilon:.3f}" if one.ledger_epsilon else "none spent",
            "Recomputed ε": f"{one.recomputed_epsilon:.3f}"
            if one.recomputed_epsilon
            else "none spent",
            "Cap": f"{one.cap:g}",
            "Studies with no ε": str(len(one.unprotected)),
            "Problems": str(len(one.problems)),
        }
        for one in verification.verdicts
    ]


def _verdict(
    statement: Statement, record: Record, submitted: dict[tuple[str, str], Files]
) -> Verdict:
    receipts = [link.receipt() for link in statement.receipts]
    unmatched = list(record_problems(statement, receipts, record))
    problems = [
        *chain_problems(statement, receipts),
        *answer_problems(statement, receipts),
        *request_problems(statement, submitted),
        *unmatched,
    ]
    charges, most = [one.charge for one in receipts if one.charge], 0.0
    for days in stretches([one.days for one in charges] + [one.days for one in statement.balance]):
        stated = sum(one.spent_epsilon for one in statement.balance if covers(one.days, days))
        most = max(most, epsilon := recomputed_epsilon(charges, days, statement.cap.delta))
        caps = [one.cap for one in receipts if one.charge and covers(one.charge.days, days)]
        if epsilon > (1 + AGREEMENT) * max(caps, default=0):
            problems.append(f"From {days} it has spent ε = {epsilon:.3f}, past its owner's cap.")
        if abs(stated - epsilon) > AGREEMENT * max(stated, epsilon):
            problems.append(
                f"From {days} the ledger has ε = {stated:.3f}, and the receipts give {epsilon:.3f}."
            )
    return Verdict(
        site=statement.name,
        receipts=len(receipts),
        matched=len(record) - len(unmatched),
        ledger_epsilon=max((one.spent_epsilon for one in statement.balance), default=0),
        recomputed_epsilon=most,
        cap=statement.cap.epsilon,
        unprotected=statement.unprotected_studies,
        problems=problems,
    )


def verify(evidence: Evidence) -> Verification:
    records, problems = defaultdict[str, Record](list), []
    for study, lines in evidence.recorded:
        for line in lines:
            try:
                received = Received.model_validate_json(line)
                records[received.site].append((study.analyst.mailbox.address, received))
            except ValidationError:
                problems.append(f"The record in {study.folder} has a line that cannot be read.")
    submitted = {
        (study.analyst.mailbox.address, one.name): one.files
        for study in evidence.studies
        if (one := study.submission())
    }
    verdicts = [
        _verdict(one, records.get(one.address, []), submitted) for one in evidence.statements
    ]
    unchecked = records.keys() - {one.address for one in evidence.statements}
    return Verification(verdicts, problems, len(unchecked))


def unprotected_rows(statements: list[Statement]) -> list[dict[str, str]]:
    """All that left without differential privacy, by site, study and kind."""
    found = defaultdict[tuple[str, str, str, str], list[Receipt]](list)
    for site in statements:
        for one in (link.receipt() for link in site.receipts):
            if one.cost == "unprotected":
                found[site.address, site.name, one.parcel.study, one.parcel.kind].append(one)
    return [
        {
            "Site": name,
            "Study": study,
            "What": RELEASE_WORDS.get(kind, kind),
            "Messages": str(len(receipts)),
            "kB": f"{sum(one.parcel.size for one in receipts) / 1000:.1f}",
            "Last (UTC)": local_time(receipts[-1].time_s, ZoneInfo("UTC")),
        }
        for (_, name, study, kind), receipts in found.items()
    ]
