"""How far a study has come. It is saved every round, so a kill loses at most the round in hand."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from wattshed.protocol.files import Record

NOTICES_KEPT = 200
WAITING = "Waiting to go on."


class Round(BaseModel):
    """One exchange with every cluster."""

    number: int
    sites_asked: int
    sites_answered: int
    loss: float | None  # a private study tells none
    cluster_losses: dict[int, float | None]
    validation_error: float | None = None  # as a share of the trivial baseline's
    validated_by: str | None = None  # a hash of who answered, since homes differ in difficulty
    validated_by_all: bool = False
    rolled_back: bool = False


OnRound = Callable[[Round], None]


class Opening(NamedTuple):
    """A secure sum that its sites have been asked to open."""

    members: list[str]
    clusters: list[int]
    survivors: list[str]


class Awaiting(Record):
    """The exchange in hand."""

    title: str
    until_s: float
    sites: dict[str, str]  # why each is still awaited


class Progress(Record):
    attempt: int = 0
    clustering_steps: int = 0
    forecast_steps: int = 0
    rounds: list[Round] = Field(default_factory=list)
    last_skipped: int = 0
    averaged: Round | None = None  # the round in hand, once it lacks only its validation
    # Summed over the sites, for the best round and the last.
    validation_sums: dict[int, list[list[float]]] = Field(default_factory=dict)
    holders: dict[str, int] = Field(default_factory=dict)  # of the last round's models, by site
    onlookers: list[str] = Field(default_factory=list)  # sites with nothing to train on
    offline: list[str] = Field(default_factory=list)  # sites that missed their last deadline
    finished: list[str] = Field(default_factory=list)  # sites that have answered the finish
    scored: list[str] = Field(default_factory=list)  # those of them whose scores are summed
    test_sums: dict[str, list[Any]] = Field(default_factory=dict)
    # By kind of question: the latest round whose sums were being opened, and those.
    openings: dict[str, tuple[int, list[Opening]]] = Field(default_factory=dict)
    notices: list[str] = Field(default_factory=list)

    def note(self, notice: str) -> None:
        self.notices = [*self.notices, notice][-NOTICES_KEPT:]

    def openings_of(self, kind: str, round_number: int) -> list[Opening]:
        latest, openings = self.openings.get(kind, (None, []))
        return openings if latest == round_number else []

    @property
    def last_round(self) -> int:
        return self.rounds[-1].number if self.rounds else 0

    @property
    def best_round(self) -> int:
        """The least error since the validating sites last changed; on a tie, the latest."""
        kept = [one for one in reversed(self.rounds) if not one.rolled_back]
        comparable = takewhile(lambda one: one.validated_by == kept[0].validated_by, kept)
        return min(comparable, key=lambda one: one.validation_error or 0).number

    def has_reached(self, target_error: float | None) -> bool:
        errors = (one.validation_error for one in self.rounds if one.validated_by_all)
        return any(error is not None and error <= (target_error or -1) for error in errors)
