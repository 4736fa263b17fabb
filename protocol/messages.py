"""What travels in a round: a line of JSON, then safetensors."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wattshed.protocol.receipts import Parcel, Stub
from wattshed.protocol.request import Digest, StudyName
from wattshed.protocol.tensors import Tensors, from_bytes, to_bytes
from wattshed.protocol.text import first_problem, format_mismatch

JOBS = "jobs"
QUERIES = "queries"
REMINDERS = "reminders"  # empty letters that ask a site to say again how its requests stand
MAX_HEADER_BYTES = 4096

Kind = Literal[
    "train",
    "validate",
    "finish",
    "score",
    "traces",
    "roll_call",
    "assign",
    "sums",
    "spreads",
    "shapes",
    "match",
    "readiness",
    "group_forecast",
]
Refusal = Literal[
    "not_approved",
    "outside_plan",
    "already_answered",
    "no_examples",
    "over_budget",
    "restored",
    "failed",
]
Count = Annotated[int, Field(ge=0, lt=2**31)]

CLUSTERING: tuple[Kind, ...] = ("roll_call", "assign", "sums", "spreads", "shapes", "match")
BY_TYPICAL_WEEK: tuple[Kind, ...] = ("shapes", "match")
GROUP_FORECAST: tuple[Kind, ...] = ("readiness", "group_forecast")
SUMMED: tuple[Kind, ...] = ("train", "validate", "score")  # by the secure sum, in small groups
# A small group's part of these could be one site's curve, so all sites are masked together.
MASKED: tuple[Kind, ...] = ("sums", "spreads", "shapes", "group_forecast")
MAX_CLUSTERING_STEPS = 1000
MAX_FORECASTS_OF_A_DAY = 24

REFUSALS: dict[Refusal, str] = {
    "not_approved": "it holds no live approval of this code and plan",
    "outside_plan": "the query goes beyond what its owner approved",
    "already_answered": "it has answered this round or a later one, or this day too often",
    "no_examples": "it lacks the readings for this, such as sub-meters or recent days",
    "over_budget": "the answer would take it past its owner's privacy cap",
    "restored": "it was restored from a backup, and its owner has yet to confirm that",
    "failed": "its computation failed; its owner can find the cause in the site's log",
}


def replies_box(study: str) -> str:
    return f"replies-{study}"


class Header(BaseModel):
    """Says exactly what is asked. A reply repeats its query's header."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    study: StudyName
    digest: Digest
    kind: Kind
    period: Count = 0  # for a group forecast, the day since 1970
    cluster: Count = 0
    round: Count
    attempt: Count
    opening: bool = False  # the second exchange of a secure sum
    refusal: Refusal | None = None
    receipt: Stub | None = None

    @property
    def title(self) -> str:
        if self.kind in CLUSTERING:
            return f"step {self.round} of clustering"
        if self.kind in GROUP_FORECAST:
            return "the group's forecast"
        return {
            "train": f"round {self.round}",
            "validate": f"the validation of round {self.round}",
            "finish": "the finish",
            "score": "the scoring",
            "traces": "the call for traces",
        }[self.kind]

    def with_refusal(self, refusal: Refusal) -> Self:
        return self.model_copy(update={"refusal": refusal})

    def as_asked(self) -> Self:
        return self.model_copy(update={"refusal": None, "receipt": None})

    def parcel(self, body: bytes) -> Parcel:
        kind: str = "opening" if self.opening else self.kind
        kind = f"refusal: {self.refusal}" if self.refusal else kind
        return Parcel.of(kind, body, study=self.study, round=self.round)


def join(header: Header, body: bytes) -> bytes:
    return header.model_dump_json().encode() + b"\n" + body


def pack(header: Header, tensors: Tensors) -> bytes:
    return join(header, to_bytes(tensors))


def split(message: bytes) -> tuple[Header, bytes]:
    line = message[:MAX_HEADER_BYTES].partition(b"\n")[0]
    try:
        return Header.model_validate_json(line), message[len(line) + 1 :]
    except ValidationError as error:
        cause = format_mismatch(error) or f"its header is malformed ({first_problem(error)})"
        raise ValueError(cause) from None


def unpack(message: bytes) -> tuple[Header, Tensors]:
    """Raises ValueError, with the cause, for anything but a well-formed message."""
    header, body = split(message)
    return header, from_bytes(body)
