"""The plan: the one source of every number in a study.

Upper bounds are far above real use. They keep a request from exhausting a site.
"""

import re
import tomllib
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from wattshed.protocol.errors import InputError
from wattshed.protocol.periods import Period, period_edges
from wattshed.protocol.text import Line, decode, first_problem

MAX_PLAN_BYTES = 64 * 1024
MAX_CLUSTERS = 32
MAX_CENTROID_NUMBERS = 3_500_000  # twice as many 8-byte numbers fit one message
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

    epsilon: float = Field(gt=0)
    delta: float = Field(1e-5, gt=0, lt=1)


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

    @model_validator(mode="after")
    def _has_a_choice_of_cell(self) -> Self:
        if self.network == "lstm" and self.cell != "lstm":
            raise ValueError('has a cell that only network = "deepar" takes: remove it')
        return self


class ForecastModel(Section):
    network: Literal["lstm", "stl-lstm", "deepar"] = "lstm"
    view_weeks: int = Field(12, ge=2, le=53)
    pretrained: bool = True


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


class Plan(Section):
    """What both tasks share."""

    task: Literal["disaggregate", "forecast"]
    privacy: Literal["none"] | Budget
    outputs: tuple[str, ...] = ("scores",)
    about: About
    data: Data = Data()
    training: Training = Training()
    federation: Federation = Federation()
    clustering: Clustering = Clustering()

    @property
    def is_adaptive(self) -> bool:
        return self.clustering.method == "adaptive"

    @property
    def validates(self) -> bool:
        """Adaptive models move with the period, so their rounds cannot be ranked."""
        return "scores" in self.outputs and self.data.validation_share > 0 and not self.is_adaptive

    @cached_property
    def period_edges(self) -> list[date] | None:
        """The first day of each period and the day after the last, if curves follow the dates."""
        data, clustering = self.data, self.clustering
        whole = clustering.method == "clustered" and clustering.curve == "whole"
        if not (whole or self.is_adaptive):
            return None
        if not (data.first_day and data.last_day):
            raise ValueError(
                "clustering compares sites date by date: give data.first_day and data.last_day"
            )
        end = data.first_test_day or date.fromordinal(data.last_day.toordinal() + 1)
        edges = [data.first_day, end]
        return edges if whole else period_edges(data.first_day, end, clustering.period)

    @cached_property
    def curves_shape(self) -> tuple[int, int]:
        """The number of periods, and the hours in the longest."""
        if edges := self.period_edges:
            return len(edges) - 1, 24 * max(map(lambda a, b: (b - a).days, edges, edges[1:]))
        return 1, 7 * 24

    @property
    def most_rounds(self) -> int:
        passes = self.clustering.passes
        return passes * self.curves_shape[0] if self.is_adaptive else self.training.rounds

    def period_of(self, round_number: int) -> int:
        return (round_number - 1) % self.curves_shape[0]

    @field_validator("privacy", mode="wrap")
    @classmethod
    def _is_enforceable(cls, value: object, check: ValidatorFunctionWrapHandler) -> object:
        # Refused here, where the analyst's side and the owner's both pass.
        if isinstance(value, dict | Budget):
            raise ValueError(
                "asks for differential privacy, which this version cannot enforce, so the study "
                'will not run. To run without it, and tell owners so, set privacy = "none"'
            )
        if value != "none":
            raise ValueError('should be "none", in quotes')
        return check(value)

    @model_validator(mode="after")
    def _can_see_its_target(self) -> Self:
        if self.training.target_error and not self.validates:
            raise ValueError(
                'training.target_error needs scores on validation days: add "scores" to outputs, '
                "keep validation_share above 0, and use a method that is not adaptive"
            )
        return self

    @model_validator(mode="after")
    def _has_centroids_that_fit_a_message(self) -> Self:
        periods, hours = self.curves_shape
        if periods * hours * sum(self.clustering.counts_tried) > MAX_CENTROID_NUMBERS:
            raise ValueError(
                "clustering has too many centroids for one message: use fewer days, lower "
                "clustering.max_clusters, or fix clustering.clusters"
            )
        return self


class DisaggregationPlan(Plan):
    task: Literal["disaggregate"]
    outputs: tuple[Literal["scores", "traces"], ...] = ("scores",)
    data: DisaggregationData = DisaggregationData()
    model: DisaggregationModel = DisaggregationModel()
    training: DisaggregationTraining = DisaggregationTraining()


class ForecastPlan(Plan):
    task: Literal["forecast"]
    outputs: tuple[Literal["scores", "group_forecast"], ...] = ("scores",)
    data: ForecastData = ForecastData()
    model: ForecastModel = ForecastModel()
    training: ForecastTraining = ForecastTraining()


AnyPlan = DisaggregationPlan | ForecastPlan


class _Task(BaseModel):
    task: Literal["disaggregate", "forecast"]


def plan_from(settings: Any) -> AnyPlan:
    """Raises ValidationError."""
    task = _Task.model_validate(settings).task
    return (ForecastPlan if task == "forecast" else DisaggregationPlan).model_validate(settings)


def plan_text(path: Path) -> str:
    if path.stat().st_size > MAX_PLAN_BYTES:
        raise InputError(f"{path} is over {MAX_PLAN_BYTES // 1024} KB. Name a plan's TOML file.")
    return decode(path.read_bytes(), path)


def parse_plan(text: str, source: Path) -> AnyPlan:
    try:
        return plan_from(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}. Mend that line.") from None
    except ValidationError as error:
        raise InputError(f"{source}: {first_problem(error)}.") from None


def checked_plan_text(path: Path) -> str:
    text = plan_text(path)
    parse_plan(text, path)
    return text


def read_plan(path: Path) -> AnyPlan:
    return parse_plan(plan_text(path), path)
