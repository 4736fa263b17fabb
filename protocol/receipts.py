"""A site's signed hash chain of all that left it, and the analyst's record of what came."""

import hashlib
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from wattshed.protocol.accounting import Charge
from wattshed.protocol.errors import InputError
from wattshed.protocol.request import Digest
from wattshed.protocol.text import first_problem

Signature = Annotated[str, StringConstraints(pattern="^[0-9a-f]{128}$")]
# Public: nothing new about readings. Unprotected: from readings, with no bound on what it shows.
Cost = Literal["charged", "public", "unprotected"]
RECEIPT = "wattshed receipt"  # what a signature is for
FIRST_PREVIOUS = "0" * 64


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Parcel(Frozen):
    """What left, as both sides can describe it."""

    study: str = ""
    kind: str
    round: int = 0
    size: int
    sha256: Digest

    @classmethod
    def of(cls, kind: str, content: bytes, *, study: str = "", round: int = 0) -> Parcel:
        return cls(study=study, kind=kind, round=round, size=len(content), sha256=sha256(content))


class Receipt(Frozen):
    number: int
    previous: Digest
    time_s: float
    recipient: str
    parcel: Parcel
    cost: Cost
    charge: Charge | None
    cap: float  # the owner's ε at the time


class Stub(Frozen):
    """Goes out with a reply. It binds the site to its chain so far, and shows nothing of it."""

    sha256: Digest
    signature: Signature


class Link(Frozen):
    """A receipt as the very text that was signed."""

    text: str
    signature: Signature

    @property
    def stub(self) -> Stub:
        return Stub(sha256=sha256(self.text.encode()), signature=self.signature)

    def receipt(self) -> Receipt:
        try:
            return Receipt.model_validate_json(self.text)
        except ValidationError as error:
            raise InputError(
                f"A receipt is damaged or from a newer Wattshed ({first_problem(error)}). Restore "
                "the site from a backup, or upgrade."
            ) from None


class Received(Frozen):
    """A line of the analyst's record."""

    format: Literal[1] = 1
    site: str
    parcel: Parcel
    stub: Stub | None
