"""The sections of a plan, with their defaults.

Upper bounds are far above real use. They keep a request from exhausting a site.
"""

import re
from datetime import date, timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from wattshed.protocol.periods import Period
from wattshed.protocol.text import Line

MAX_CLUSTERS = 32
MAX_GROUP = 16
USUAL_PUBLIC_CLUSTERS = 3  # few, since a smaller cluster averages less of the noise away
DELTA = 1e-5
NOT_APPLIANCES = ("mains", "solar", "battery", "other")
HOUR_S = 3600
DAY_S = 24 * HOUR_S

Day = Annotated[date, Field(ge=date(1970, 1, 1), lt=date(2100, 1, 1))]
Rounds = Annotated[int, Field(ge=1, le=10_000)]
BatchSize = Annotated[int, Field(ge=1, le=1024)]
Rate = Annotated[float, Field(gt=0, le=10)]
Width = Annotated[int, Field(ge=2, le=256)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Budget(Section):
    """Differential privacy for one calendar day of a site's readings."""

    epsilon: float = Field(ge=0.01, le=100)
    delta: float = Field(DELTA, ge=1e-12, le=1e-3)

    def __str__(self) -> str:
        return f"ε = {self.epsilon:g} for each day, δ = {self.delta:g}"


class DpSgd(Section):
    """One step in each round, on one clipped gradient for each day."""

    learning_rate: Rate = 1.0
    clip: float = Field(0.01, ge=1e-4, le=1000)
    examples_a_day: int = Field(4, ge=1, le=24)
    layers: Literal["last", "all"] = "last"


class ForecastDpSgd(DpSgd):
    context_days: int = Field(2, ge=1, le=13)


class Custom(Section):
    """An analyst's own training code, and the most that one run of it may take."""

    code: str = Field(pattern=r"^[A-Za-z0-9_-]{1,60}\.py$")
    seconds: int = Field(300, ge=1, le=3600)
    memory_mb: int = Field(1024, ge=64, le=16_384)


class About(Section):
    title: Line
    responsible: Line
    contact: Line
    purpose: Line
    lawful_basis: Line
    recipients: Line
    retention_days: int = Field(ge=1, le=36_500)
    approval_days: int = Field(30, ge=1, le=366)


class Data(Section):
    first_day: Day | None = None
    last_day: Day | None = None
    first_test_day: Day | None = None
    validation_share: float = Field(0.1, ge=0, lt=1)
    test_share: float = Field(0.3, gt=0, lt=1)

    @model_validator(mode="after")
    def _leaves_days_to_train_on(self) -> Self:
        if self.validation_share + self.test_share > 0.9:
            raise ValueError("leaves too little to train on: lower validation_share or test_share")
        if self.first_day and self.last_day and self.first_day > self.last_day:
            raise ValueError("has first_day after last_day: swap them")
        if self.first_test_day and not (
            (self.first_day or date.min) < self.first_test_day <= (self.last_day or date.max)
        ):
            raise ValueError("needs first_test_day after first_day and by last_day: move it")
        return self

    def split(self, length: int, test: int | None) -> tuple[int, int]:
        """Where validation and the test start in a span. `test` is where `first_test_day` lies."""
        start = round(length * (1 - self.test_share)) if test is None else test
        earliest = 0 if test is None else (start + 1) // 2
        return max(start - round(length * self.validation_share), earliest), start

    @property
    def public_split(self) -> tuple[date, date, date, date]:
        """Where training, validation and the test start, and the day after, by dates alone."""
        assert self.first_day and self.last_day
        first, length = self.first_day, (self.last_day - self.first_day).days + 1
        starts = self.split(
            length, (self.first_test_day - first).days if self.first_test_day else None
        )
        validation, test, end = (first + timedelta(days) for days in (*starts, length))
        return first, validation, test, end


class DisaggregationData(Data):
    appliances: tuple[str, ...] = Field(
        ("fridge", "dishwasher", "washer", "microwave", "lights"), min_length=1, max_length=32
    )
    interval_s: int = Field(60, ge=5, le=HOUR_S)

    @property
    def appliance_columns(self) -> list[str]:
        return [f"{name}_w" for name in self.appliances]

    @field_validator("appliances")
    @classmethod
    def _are_column_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip().lower().removesuffix("_w") for name in names)
        for name in names:
            is_name = re.fullmatch(r"[a-z][a-z0-9_]{0,39}(?<!_p10)(?<!_p90)", name)
            if not is_name or name in NOT_APPLIANCES:
                raise ValueError(f"holds {name!r}: name a sub-meter's column, as in 'fridge'")
            if names.count(name) > 1:
                raise ValueError(f"names {name!r} twice: remove one")
        return names

    @field_validator("interval_s")
    @classmethod
    def _divides_an_hour(cls, interval_s: int) -> int:
        if HOUR_S % interval_s:
            raise ValueError("must divide an hour: use 60, 300 or 900, for example")
        return interval_s


class ForecastData(Data):
    test_share: float = Field(0.2, gt=0, lt=1)
    country: str | None = None

    @property
    def interval_s(self) -> int:
        return HOUR_S

    @field_validator("country")
    @classmethod
    def _has_holidays(cls, country: str | None) -> str | None:
        from wattshed.protocol.holidays import known_country  # slow to load

        return None if country is None else known_country(country)


class DisaggregationModel(Section):
    network: Literal["deepar", "lstm"] = "deepar"
    cell: Literal["lstm", "gru"] = "lstm"
    width: Width = 48
    window_steps: int = Field(480, ge=8, le=1024)
    pretrained: bool = True

    @property
    def starts_trained(self) -> bool:
        """Whether the shipped weights are wanted, and fit."""
        return self == DisaggregationModel(window_steps=self.window_steps)

    @model_validator(mode="after")
    def _has_a_choice_of_cell(self) -> Self:
        if self.network == "lstm" and self.cell != "lstm":
            raise ValueError('has a cell that only network = "deepar" takes: remove it')
        return self


class ForecastModel(Section):
    network: Literal["lstm", "stl-lstm", "deepar"] = "lstm"
    view_weeks: int = Field(12, ge=2, le=53)
    pretrained: bool = True

    @property
    def starts_trained(self) -> bool:
        return self.network == "lstm" and self.pretrained


class Training(Section):
    rounds: Rounds = 60
    local_steps: Rounds = 50
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Rate = 0.002
    fine_tune_steps: int = Field(600, ge=0, le=100_000)
    target_error: float | None = Field(None, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)


class DisaggregationTraining(Training):
    rounds: Rounds = 20
    local_steps: Rounds = 20
    batch_size: BatchSize | Literal["all"] = 8
    learning_rate: Rate = 0.001
    fine_tune_steps: int = Field(400, ge=0, le=100_000)
    swap_share: float = Field(0.3, ge=0, le=1)
    simulated_share: float = Field(0.5, ge=0, le=0.9)

    @field_validator("batch_size", mode="wrap")
    @classmethod
    def _names_both_choices(cls, value: object, check: ValidatorFunctionWrapHandler) -> object:
        try:
            return check(value)
        except ValidationError:
            raise ValueError('should be a whole number from 1 to 1024, or "all"') from None


class ForecastTraining(Training):
    rounds: Rounds = 20
    local_steps: Rounds = 20
    batch_size: BatchSize = 32
    learning_rate: Rate = 0.004
    fine_tune_steps: int = Field(200, ge=0, le=100_000)


class Federation(Section):
    site_share: float = Field(1.0, gt=0, le=1)
    quorum: int = Field(2, ge=1)
    deadline_s: float = Field(600, gt=0, le=7 * 86_400)
    secure_sum: bool = True
    min_group: int = Field(3, ge=3, le=MAX_GROUP // 2)
    max_days: int = Field(366, ge=1, le=11_000)
    max_change: float = Field(0.5, gt=0, le=1e6)

    @property
    def fewest_in_a_sum(self) -> int:
        return self.min_group if self.secure_sum else 1

    @property
    def fewest_in_a_round(self) -> int:
        return max(self.quorum, self.fewest_in_a_sum)


class Clustering(Section):
    method: Literal["basic", "clustered", "adaptive"] = "basic"
    period: Period = "week"
    curve: Literal["typical_week", "whole"] = "typical_week"
    passes: int = Field(2, ge=1, le=100)
    clusters: int | None = Field(None, ge=1, le=MAX_CLUSTERS)
    max_clusters: int = Field(8, ge=2, le=MAX_CLUSTERS)
    min_sites: int = Field(3, ge=1)

    @field_validator("method", mode="before")
    @classmethod
    def _takes_the_papers_names(cls, method: object) -> object:
        names = {"bfl": "basic", "cfl": "clustered", "acfl": "adaptive"}
        return names.get(method.lower(), method) if isinstance(method, str) else method

    @property
    def counts_tried(self) -> list[int]:
        return [self.clusters] if self.clusters else list(range(2, self.max_clusters + 1))

    @property
    def most_clusters(self) -> int:
        return 1 if self.method == "basic" else self.counts_tried[-1]

    @property
    def public_clusters(self) -> int:
        """How many a private study has to choose from."""
        return min(self.clusters or USUAL_PUBLIC_CLUSTERS, self.most_clusters)
