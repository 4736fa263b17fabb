"""Requests as the site recorded them. Each is a snapshot that its analyst can no longer change."""

import json
import sqlite3
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel

from wattshed.datasites.readings import Span
from wattshed.datasites.site import STUDIES_FOLDER, Site
from wattshed.protocol.errors import InputError
from wattshed.protocol.plan import AnyPlan
from wattshed.protocol.request import Files, Standing, digest_of, runnable_plan

Decision = Literal["waiting", "approved", "rejected", "revoked", "replaced"]
State = Decision | Literal["expired", "void", "finished"]


class Scope(BaseModel):
    """Which readings. Files added later are outside it, whatever days they hold."""

    imports: list[str]
    span_s: Span


class Approval(BaseModel):
    """Exactly what an owner agreed to."""

    digest: str
    expires_s: float
    scope: Scope
    traces: bool
    forecasts: bool  # its part in the group's forecast, from later readings too
    by_rule: bool


@dataclass(frozen=True)
class Request:
    number: int
    analyst: str
    study: str
    files: Files
    decision: Decision
    reason: str
    approval: Approval | None
    finished_s: float | None
    announced: str

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Self:
        approval = row["approval"] and Approval.model_validate_json(row["approval"])
        fields = dict(row)
        fields.update(files=json.loads(row["files"]), approval=approval)
        return cls(**fields)

    @property
    def digest(self) -> str:
        return digest_of(self.files)

    @property
    def name(self) -> str:
        """The study's name without the suffix that makes it unique."""
        return self.study.rpartition("-")[0] or self.study

    def plan(self) -> AnyPlan:
        try:
            return runnable_plan(self.files)
        except ValueError as cause:
            raise InputError(f"Request {self.number} cannot run. {cause}") from None

    def folder(self, site: Site) -> Path:
        """Where its results go, well away from the folders that Syft syncs."""
        return site.folder / STUDIES_FOLDER / f"{self.number}-{self.study}"

    def _lapse(self) -> Literal["void", "expired"] | None:
        try:
            runnable_plan(self.files)
        except ValueError:
            return "void"
        if self.approval is None or self.approval.digest != self.digest:
            return "void"
        return "expired" if time.time() >= self.approval.expires_s else None

    @property
    def live_approval(self) -> Approval | None:
        """The one test of whether this request may train or release anything, right now."""
        return self.approval if self.decision == "approved" and not self._lapse() else None

    @property
    def state(self) -> State:
        if self.decision != "approved":
            return self.decision
        return "finished" if self.finished_s else self._lapse() or "approved"

    @property
    def standing(self) -> Standing:
        match state := self.state:
            case "waiting" | "approved" | "finished":
                return Standing(state)
            case "rejected":
                return Standing("refused", self.reason)
            case "revoked":
                return Standing("refused", f"The owner revoked the approval. {self.reason}".strip())
            case "replaced":
                return Standing("refused", "A newer plan has replaced it.")
            case "expired":
                return Standing("refused", "The approval has expired.")
            case "void":
                return Standing("refused", "The code or plan is no longer what was approved.")


def requests_in(db: sqlite3.Connection) -> list[Request]:
    return [Request.from_row(row) for row in db.execute("SELECT * FROM requests ORDER BY 1")]


def all_requests(site: Site) -> list[Request]:
    with site.database.transaction() as db:
        return requests_in(db)


def request_from(db: sqlite3.Connection, analyst: str, study: str) -> Request | None:
    query = "SELECT * FROM requests WHERE analyst = ? AND study = ?"
    row = db.execute(query, (analyst, study)).fetchone()
    return Request.from_row(row) if row else None


def find_request(site: Site, wanted: str) -> Request:
    """By its number, or by its study's name."""
    found = [
        request
        for request in all_requests(site)
        if wanted.lower() in (str(request.number), request.study)
        or (wanted.lower() == request.name and request.decision != "replaced")
    ]
    if len(found) != 1:
        raise InputError(
            f"{wanted!r} names {len(found)} requests. "
            f"Give a number from `wattshed site requests {site.folder}`."
        )
    return found[0]
