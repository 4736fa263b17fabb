"""The plan: the one source of every number in a study, and the rules between its sections."""

import re
import tomllib
import unicodedata
from datetime import date
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ValidationError,
    field_validator,
    model_validator,
)

from wattshed.protocol.errors import InputError
from wattshed.protocol.periods import period_edges
from wattshed.protocol.sections import (
    About,
    Budget,
    Clustering,
    Custom,
    Data,
    DisaggregationData,
    DisaggregationModel,
    DisaggregationTraining,
    DpSgd,
    Federation,
    ForecastData,
    ForecastDpSgd,
    ForecastModel,
    ForecastTraining,
    Section,
    Training,
)
from wattshed.protocol.text import decode, first_problem

MAX_PLAN_BYTES = 64 * 1024
MAX_CENTROID_NUMBERS = 3_500_000  # twice as many 8-byte numbers fit one message
MAX_PRIVATE_DAYS = 10_000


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
    dp_sgd: DpSgd | None = None
    custom: Custom | None = None

    @property
    def is_private(self) -> bool:
        return isinstance(self.privacy, Budget)

    @property
    def context_days(self) -> int:
        return self.dp_sgd.context_days if isinstance(self.dp_sgd, ForecastDpSgd) else 0

    @property
    def min_cluster(self) -> int:
        return max(self.clustering.min_sites, self.federation.fewest_in_a_sum)

    @property
    def has_one_score(self) -> bool:
        """Whether sites give just the shared model's error beside a baseline's, and only once."""
        return bool(self.dp_sgd or self.custom)

    @property
    def is_adaptive(self) -> bool:
        return self.clustering.method == "adaptive"

    @property
    def sends_half_bits(self) -> bool:
        return False

    @property
    def validates(self) -> bool:
        """Adaptive models move with the period, so their rounds cannot be ranked."""
        has_days = "scores" in self.outputs and self.data.validation_share > 0
        return has_days and not (self.is_adaptive or self.has_one_score)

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
            return len(edges) - 1, 24 * max((end - first).days for first, end in pairwise(edges))
        return 1, 7 * 24

    @property
    def most_rounds(self) -> int:
        passes = self.clustering.passes
        return passes * self.curves_shape[0] if self.is_adaptive else self.training.rounds

    def period_of(self, round_number: int) -> int:
        return (round_number - 1) % self.curves_shape[0]

    @field_validator("privacy", mode="before")
    @classmethod
    def _names_both_choices(cls, value: object) -> object:
        if isinstance(value, dict):
            return Budget.model_validate(value)
        if value != "none" and not isinstance(value, Budget):
            raise ValueError('should be { epsilon = 3.0, delta = 1e-5 } or the like, or "none"')
        return value

    @model_validator(mode="before")
    @classmethod
    def _trains_by_day_if_private(cls, settings: Any) -> Any:
        if isinstance(settings, dict) and isinstance(settings.get("privacy"), dict | Budget):
            return settings | {"dp_sgd": settings.get("dp_sgd") or {}}
        return settings

    @model_validator(mode="after")
    def _asks_only_what_its_training_gives(self) -> Self:
        clustering = self.clustering
        asked = {
            "outputs other than scores": set(self.outputs) - {"scores"},
            "training.target_error": self.training.target_error,
            'clustering.method = "adaptive"': self.is_adaptive,
            'clustering.curve = "whole"': clustering.curve == "whole",
            "clustering": self.custom and clustering.method != "basic",
        }
        if self.custom and self.dp_sgd:
            raise ValueError(
                'custom code cannot claim an ε: set privacy = "none", with no [dp_sgd]'
            )
        for what in filter(asked.__getitem__, asked) if self.has_one_score else ():
            if self.custom:
                raise ValueError(f"a study with custom code cannot have {what}: take it out")
            raise ValueError(
                f'a private study cannot have {what}: take it out, or set privacy = "none" with '
                "no [dp_sgd]"
            )
        return self

    @model_validator(mode="after")
    def _has_public_days(self) -> Self:
        if self.dp_sgd is None:
            return self
        if not (self.data.first_day and self.data.last_day):
            raise ValueError(
                "a private study spends budget date by date: give data.first_day and data.last_day"
            )
        first, validation, test, end = self.data.public_split
        if not (first < validation and test < end and (end - first).days <= MAX_PRIVATE_DAYS):
            raise ValueError(
                f"a private study needs a day to train on, a day to test on, and at most "
                f"{MAX_PRIVATE_DAYS:,} in all: move data.first_day or data.last_day"
            )
        return self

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
    outputs: tuple[Literal["scores", "group_energy", "traces"], ...] = ("scores",)
    data: DisaggregationData = DisaggregationData()
    model: DisaggregationModel = DisaggregationModel()
    training: DisaggregationTraining = DisaggregationTraining()

    @model_validator(mode="after")
    def _sends_energy_with_scores(self) -> Self:
        if "group_energy" in self.outputs and "scores" not in self.outputs:
            raise ValueError('"group_energy" comes back with the scores: add "scores" to outputs')
        return self


class ForecastPlan(Plan):
    task: Literal["forecast"]
    outputs: tuple[Literal["scores", "group_forecast"], ...] = ("scores",)
    data: ForecastData = ForecastData()
    model: ForecastModel = ForecastModel()
    training: ForecastTraining = ForecastTraining()
    dp_sgd: ForecastDpSgd | None = None

    @property
    def sends_half_bits(self) -> bool:
        """Adam keeps changes near one size, where SGD's small ones would be rounded away."""
        return self.is_adaptive and self.training.optimizer == "adam"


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
    return re.sub(r"\r\n?", "\n", unicodedata.normalize("NFC", decode(path.read_bytes(), path)))


def plan_settings(text: str, source: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}. Mend that line.") from None


def checked_plan(settings: dict[str, Any], source: Path | str) -> AnyPlan:
    try:
        return plan_from(settings)
    except ValidationError as error:
        raise InputError(f"{source}: {first_problem(error)}.") from None


def edited(text: str, changes: dict[str, Any]) -> str:
    """A plan's TOML, comments kept. Tables change key by key, and None takes a key out."""
    import tomlkit  # an idle site does without

    def apply(table: Any, changes: dict[str, Any]) -> None:
        for key, value in changes.items():
            if value is None:
                table.pop(key, None)
            elif isinstance(value, dict):
                if not isinstance(table.get(key), dict):
                    table[key] = tomlkit.inline_table() if key == "privacy" else tomlkit.table()
                apply(table[key], value)
            else:
                table[key] = value

    apply(document := tomlkit.parse(text), changes)
    return document.as_string()


def parse_plan(text: str, source: Path) -> AnyPlan:
    return checked_plan(plan_settings(text, source), source)


def read_plan(path: Path) -> AnyPlan:
    return parse_plan(plan_text(path), path)
