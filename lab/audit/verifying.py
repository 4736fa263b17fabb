"""`audit verify`: a site's chain, against itself, its owner's consent and the analyst's record."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import dp_accounting
from pydantic import ValidationError

from wattshed.datasites.statement import STATEMENT, Consent, Statement
from wattshed.lab.audit.evidence import Evidence, plan_of
from wattshed.protocol.accounting import Charge, Days, covers, stretches
from wattshed.protocol.guarantee import charges_of
from wattshed.protocol.messages import GROUP_FORECAST, SUMMED
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.receipts import FIRST_PREVIOUS, RECEIPT, Receipt, Received
from wattshed.protocol.request import Files
from wattshed.protocol.syft.identity import PublicKey

AGREEMENT = 0.02
PROBLEMS_TOLD = 10
PUBLIC = ("joining", "mock data", "decision", "finish", "opening", "refusal")
EXTRAS = {"traces": "traces"} | dict.fromkeys(GROUP_FORECAST, "forecasts")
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


def _is_as_planned(receipt: Receipt, plan: AnyPlan, first: Receipt) -> bool:
    """`first` is the earliest receipt for the same question. Its cost is judged, not its label."""
    parcel, due = (
        receipt.parcel,
        {str(k): one for k, one in charges_of(plan).items()}.get(receipt.parcel.kind),
    )
    if receipt is not first:
        may_be_masked_anew = parcel.kind in SUMMED and plan.federation.secure_sum
        return receipt.charge is None and (may_be_masked_anew or parcel == first.parcel)
    if not plan.is_private:
        return (receipt.cost, receipt.charge) == ("unprotected", None)
    rounds = {"train": range(1, plan.training.rounds + 1), "match": [1]}.get(parcel.kind, [0])
    if not (due and receipt.charge and receipt.cost == "charged" and parcel.round in rounds):
        return False
    # Another machine's last digit of σ may differ.
    same_noise = math.isclose(receipt.charge.sigma, due.sigma)
    return same_noise and receipt.charge.model_copy(update={"sigma": due.sigma}) == due


def _was_approved(receipt: Receipt, request: Consent) -> bool:
    earlier = [one for one in request.decisions if one.time_s <= receipt.time_s]
    extra = EXTRAS.get(receipt.parcel.kind)
    return any(
        (last.expires_s or 0) >= receipt.time_s and extra in (None, *last.extras)
        for last in earlier[-1:]
    )


def _answer_problems(statement: Statement, receipts: list[Receipt]) -> Iterator[str]:
    requests = {(one.analyst, one.study): one for one in statement.requests}
    firsts: dict[tuple[str, str, str, int], Receipt] = {}
    for receipt in receipts:
        parcel, request = receipt.parcel, requests.get((receipt.recipient, receipt.parcel.study))
        if parcel.kind.partition(":")[0] in PUBLIC:
            continue
        first = firsts.setdefault(
            (receipt.recipient, parcel.study, parcel.kind, parcel.round), receipt
        )
        if not (request and _was_approved(receipt, request)):
            yield f"Receipt {receipt.number} left with no live approval."
        elif not ((plan := plan_of(request.files)) and _is_as_planned(receipt, plan, first)):
            yield f"Receipt {receipt.number} is not charged as its plan demands."


def _request_problems(
    statement: Statement, submitted: dict[tuple[str, str], Files]
) -> Iterator[str]:
    for request in statement.requests:
        if submitted.get((request.analyst, request.study), request.files) != request.files:
            yield f"Its copy of {request.study} is not what the analyst submitted."


def _record_problems(
    statement: Statement, receipts: list[Receipt], record: Record
) -> Iterator[str]:
    by_stub = {link.stub: one for link, one in zip(statement.receipts, receipts, strict=True)}
    for analyst, line in record:
        receipt = by_stub.get(line.stub) if line.stub else None
        if receipt is None or (receipt.recipient, receipt.parcel) != (analyst, line.parcel):
            hint = " If the receipts were exported before that, export them again."
            what = f"{line.parcel.kind}, round {line.parcel.round} of {line.parcel.study}"
            yield f"The analyst received something that the chain lacks: {what}.{hint}"


def _verdict(
    statement: Statement, record: Record, submitted: dict[tuple[str, str], Files]
) -> Verdict:
    receipts = [link.receipt() for link in statement.receipts]
    unmatched = list(_record_problems(statement, receipts, record))
    problems = [
        *_chain_problems(statement, receipts),
        *_answer_problems(statement, receipts),
        *_request_problems(statement, submitted),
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
    for study in evidence.studies:
        for line in study.recorded_lines():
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
