"""What can be wrong with one site's receipts. Each check gives a line for each problem."""

import math
from collections.abc import Iterator

from wattshed.datasites.statement import STATEMENT, Consent, Statement
from wattshed.lab.audit.evidence import plan_of
from wattshed.protocol.guarantee import charges_of
from wattshed.protocol.messages import GROUP_FORECAST, SUMMED
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.receipts import FIRST_PREVIOUS, RECEIPT, Receipt, Received
from wattshed.protocol.request import Files
from wattshed.protocol.syft.identity import PublicKey

PUBLIC = ("joining", "mock data", "decision", "finish", "opening", "refusal")
EXTRAS = {"traces": "traces"} | dict.fromkeys(GROUP_FORECAST, "forecasts")

Record = list[tuple[str, Received]]  # each with the analyst who holds it


def chain_problems(statement: Statement, receipts: list[Receipt]) -> Iterator[str]:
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


def answer_problems(statement: Statement, receipts: list[Receipt]) -> Iterator[str]:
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


def request_problems(
    statement: Statement, submitted: dict[tuple[str, str], Files]
) -> Iterator[str]:
    for request in statement.requests:
        if submitted.get((request.analyst, request.study), request.files) != request.files:
            yield f"Its copy of {request.study} is not what the analyst submitted."


def record_problems(statement: Statement, receipts: list[Receipt], record: Record) -> Iterator[str]:
    by_stub = {link.stub: one for link, one in zip(statement.receipts, receipts, strict=True)}
    for analyst, line in record:
        receipt = by_stub.get(line.stub) if line.stub else None
        if receipt is None or (receipt.recipient, receipt.parcel) != (analyst, line.parcel):
            hint = " If the receipts were exported before that, export them again."
            what = f"{line.parcel.kind}, round {line.parcel.round} of {line.parcel.study}"
            yield f"The analyst received something that the chain lacks: {what}.{hint}"
