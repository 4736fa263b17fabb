"""`audit verify`: a site's chain, against itself, its owner's consent and the analyst's record."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import dp_accounting
from pydantic import ValidationError

from wattshed.datasites.statement import STATEMENT, Statement
from wattshed.lab.audit.evidence import Evidence, plan_of
from wattshed.protocol.accounting import Charge, Days, covers, stretches
from wattshed.protocol.guarantee import charges_of
from wattshed.protocol.receipts import FIRST_PREVIOUS, RECEIPT, Receipt, Received
from wattshed.protocol.syft.identity import PublicKey

AGREEMENT = 0.02
PROBLEMS_TOLD = 10
GRID_SHARE = 2e-3  # of μ

Record = list[tuple[str, Received]]  # each with the analyst who holds it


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


@cache
def _composed(releases: tuple[tuple[float, int], ...], delta: float) -> float:
    """Of so many Gaussian releases at each ratio of noise to sensitivity."""
    size = sum(count / ratio**2 for ratio, count in releases) ** 0.5
    accountant = dp_accounting.pld.PLDAccountant(value_discretization_interval=GRID_SHARE * size)
    for ratio, count in releases:
        accountant.compose(dp_accounting.GaussianDpEvent(ratio), count)
    return float(accountant.get_epsilon(delta))


def recomputed_epsilon(charges: list[Charge], days: Days, delta: float) -> float:
    """By dp-accounting's privacy loss distributions, which share no formula with the ledger."""
    counts = Counter[float]()
    for one in charges:
        counts[one.sigma / one.sensitivity] += one.steps * covers(one.days, days)
    return _composed(tuple(sorted((+counts).items())), delta) if +counts else 0.0


def _chain_problems(statement: Statement, receipts: list[Receipt]) -> Iterator[str]:
    try:
        key = PublicKey(statement.address, statement.public_key.encode())
    except ValueError:
        yield "Its key is not the one that its address stands for."
        return
    if not key.has_signed(STATEMENT, statement.sha256, statement.signature):
        yield "The statement was changed after the site signed it."
    previous = FIRST_PREVIOUS
    for link, receipt in zip(statement.receipts, receipts, strict=True):
        if not key.has_signed(RECEIPT, link.stub.sha256, link.signature):
            yield f"Receipt {receipt.number} is not as the site signed it."
        if receipt.previous != previous:
            yield f"The chain breaks before receipt {receipt.number}."
        previous = link.stub.sha256


def _consent_problems(statement: Statement, receipts: list[Receipt]) -> Iterator[str]:
    """The first answer to each question must be approved, and cost what its plan says."""
    requests, answered = {(one.analyst, one.study): one for one in statement.requests}, set()
    for receipt in receipts:
        parcel, request = receipt.parcel, requests.get((receipt.recipient, receipt.parcel.study))
        plan = plan_of(request.files) if request else None
        charges = {str(kind): one for kind, one in charges_of(plan).items()} if plan else {}
        question = receipt.recipient, parcel.study, parcel.kind, parcel.round
        due = None if question in answered else charges.get(parcel.kind)
        answered.add(question)
        if receipt.charge != due or (charges and receipt.cost == "unprotected"):
            yield f"Receipt {receipt.number} is not charged as its plan demands."
        if receipt.cost != "public":
            earlier = [
                one
                for one in (request.decisions if request else ())
                if one.time_s <= receipt.time_s
            ]
            if not earlier or (earlier[-1].expires_s or 0) < receipt.time_s:
                yield f"Receipt {receipt.number} left with no live approval."


def _record_problems(
    statement: Statement, receipts: list[Receipt], record: Record
) -> Iterator[str]:
    by_stub = {link.stub: one for link, one in zip(statement.receipts, receipts, strict=True)}
    for analyst, line in record:
        receipt = by_stub.get(line.stub) if line.stub else None
        if receipt is None or (receipt.recipient, receipt.parcel) != (analyst, line.parcel):
            what = f"{line.parcel.kind}, round {line.parcel.round} of {line.parcel.study}"
            yield f"The analyst received something that the chain lacks: {what}."


def _verdict(statement: Statement, record: Record) -> Verdict:
    receipts = [link.receipt() for link in statement.receipts]
    unmatched = list(_record_problems(statement, receipts, record))
    problems = [
        *_chain_problems(statement, receipts),
        *_consent_problems(statement, receipts),
        *unmatched,
    ]
    charges, most = [one.charge for one in receipts if one.charge], 0.0
    for days in stretches([one.days for one in charges] + [one.days for one in statement.balance]):
        stated = sum(one.spent_epsilon for one in statement.balance if covers(one.days, days))
        most = max(most, epsilon := recomputed_epsilon(charges, days, statement.cap.delta))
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
    for study in evidence.studies:
        for line in study.recorded_lines():
            try:
                received = Received.model_validate_json(line)
                records[received.site].append((study.analyst.mailbox.address, received))
            except ValidationError:
                problems.append(f"The record in {study.folder} has a line that cannot be read.")
    verdicts = [_verdict(one, records.get(one.address, [])) for one in evidence.statements]
    unchecked = records.keys() - {one.address for one in evidence.statements}
    return Verification(verdicts, problems, len(unchecked))
