"""A query, and whether it is one that the approved plan allows."""

from dataclasses import dataclass
from functools import cached_property

from wattshed.datasites.requests import Approval, Request
from wattshed.datasites.site import Site
from wattshed.models.answers import group_sizes
from wattshed.protocol.masking import GROUP, KEY_BYTES
from wattshed.protocol.messages import (
    CLUSTERING,
    GROUP_FORECAST,
    MAX_CLUSTERING_STEPS,
    SUMMED,
    Header,
    Refusal,
)
from wattshed.protocol.receipts import sha256
from wattshed.protocol.tensors import Array, Shapes, Tensors, flaw_in, to_bytes


class Refused(Exception):
    def __init__(self, code: Refusal) -> None:
        self.code = code


def require(question: Tensors, shapes: Shapes) -> None:
    if flaw_in(question, shapes):
        raise Refused("outside_plan")


@dataclass(frozen=True)
class Query:
    """A question, and the analyst who is proven to have signed it."""

    analyst: str
    header: Header
    sent: Tensors

    @property
    def group(self) -> Array:
        """The keys of the sites whose answers are to be added up with this one's."""
        return self.sent[GROUP]

    @cached_property
    def tensors(self) -> Tensors:
        return {name: tensor for name, tensor in self.sent.items() if name != GROUP}

    @cached_property
    def sha256(self) -> str:
        """A secure sum that never opened may be asked again of another group."""
        asked = self.tensors if self.header.kind in SUMMED else self.sent
        return sha256(b"%d " % self.header.period + to_bytes(asked))


def _is_planned(request: Request, approval: Approval, header: Header) -> bool:
    plan, finished = request.plan(), bool(request.finished_s)
    if header.refusal or header.receipt or header.cluster >= plan.clustering.most_clusters:
        return False
    if header.opening and not (header.kind in SUMMED and plan.federation.secure_sum):
        return False
    if header.kind in GROUP_FORECAST:
        return approval.forecasts and finished and header.round > 0
    if header.kind in CLUSTERING:
        if plan.clustering.method == "basic" or header.period:
            return False
        if plan.dp_sgd:
            return (header.kind, header.round) == ("match", 1)
        return 1 <= header.round <= MAX_CLUSTERING_STEPS
    if header.kind in ("train", "validate"):
        return (
            1 <= header.round <= plan.most_rounds
            and header.period == plan.period_of(header.round)
            and (header.kind == "train" or plan.validates)
        )
    agreed = {"score": "scores" in plan.outputs, "traces": approval.traces}
    at_the_end = not (header.round or header.period)
    return at_the_end and (header.kind == "finish" or (agreed[header.kind] and finished))


def _has_the_planned_group(site: Site, request: Request, query: Query) -> bool:
    sizes = group_sizes(request.plan(), query.header.kind)
    if sizes is None or GROUP not in query.sent:
        return sizes is None and GROUP not in query.sent
    return (
        not flaw_in({GROUP: query.group}, {GROUP: (None, KEY_BYTES)})
        and len(query.group) in sizes
        and site.masker(query.analyst).place_in(query.group) is not None
    )


def require_planned(site: Site, request: Request | None, query: Query) -> Request:
    approval = request.live_approval if request else None
    if request is None or approval is None or approval.digest != query.header.digest:
        raise Refused("not_approved")
    if not (
        _is_planned(request, approval, query.header)
        and _has_the_planned_group(site, request, query)
    ):
        raise Refused("outside_plan")
    return request
