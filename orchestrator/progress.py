"""How far a study has come. It is saved every round, so a kill loses at most the round in hand."""

from pydantic import BaseModel, Field

from wattshed.protocol.files import Record

NOTICES_KEPT = 200


class Round(BaseModel):
    number: int
    sites_asked: int
    sites_answered: int
    loss: float
    validation_error: float | None  # as a share of the trivial baseline's


class Lineage(BaseModel):
    """The rounds of one cluster's model in one period."""

    period: int = 0
    cluster: int = 0
    rounds: list[Round] = Field(default_factory=list)
    averaged: Round | None = None  # the round in hand, once it lacks only its validation

    @property
    def best_round(self) -> int:
        """The round with the least validation error or, with none measured, the last."""
        errors = [(one.validation_error, one.number) for one in self.rounds]
        measured = [(error, number) for error, number in errors if error is not None]
        return min(measured)[1] if measured else len(self.rounds)

    def has_reached(self, target_error: float | None) -> bool:
        errors = (one.validation_error for one in self.rounds)
        return any(error is not None and error <= (target_error or -1) for error in errors)


class Progress(Record):
    attempt: int = 0
    lineages: list[Lineage] = Field(default_factory=lambda: [Lineage()])
    onlookers: list[str] = Field(default_factory=list)  # sites with nothing to train on
    notices: list[str] = Field(default_factory=list)

    def note(self, notice: str) -> None:
        self.notices = [*self.notices, notice][-NOTICES_KEPT:]
